//! What a survey has found, and the estimate that follows from it.
//!
//! A *cell* is those of a queue's jobs that lie together in an index: the ones on one shelf, with the
//! queued ones divided into due and not due. It is either counted to its end, or *cut short*.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Summary;
use crate::job::{Job, Shelf, State};
use crate::pg::value::StoredAs;
use crate::text::Text;
use crate::time::Time;

/// How many jobs are in each of [`State::ALL`].
pub type ByState = [i64; State::ALL.len()];

/// The sample says little of a cell that it has met on fewer pages.
const ENOUGH_PAGES: i64 = 3;

/// Running jobs are counted up to this many in any case, since a sample would miss them.
pub const MOST_RUNNING: usize = 10_000;

/// A shelf's letter, or [`Part::NOT_DUE`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part(u8);

impl Part {
    pub const NOT_DUE: Self = Self(b'>');

    pub fn on(shelf: Shelf) -> Self {
        Self(shelf.stored())
    }

    pub fn of(job: &Job, now: Time) -> Self {
        if job.shelf == Shelf::Queued && job.due_at > now {
            Self::NOT_DUE
        } else {
            Self::on(job.shelf)
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cell {
    counted: ByState,
    /// What the sample's jobs stand for, and on how many pages they were.
    sampled: ByState,
    pages: ByState,
    is_cut_short: bool,
    /// Whether that was among dead rows, so that there may be no job left.
    may_be_empty: bool,
    oldest: Option<Duration>,
}

impl Cell {
    pub fn count(&mut self, job: &Job, now: Time) {
        let state = job.state(now);
        self.counted[state as usize] += 1;
        self.note_age(job, state, now);
    }

    /// By the rule of `queue_stats`.
    fn note_age(&mut self, job: &Job, state: State, now: Time) {
        let waits = matches!(state, State::Ready | State::Blocked) && job.shelf != Shelf::Blocked;
        if waits && job.due_since() <= now {
            self.oldest = self.oldest.max(Some(now.since(job.due_since())));
        }
    }

    /// For a job that stands for so many, in a cell of one page's jobs.
    pub fn sample(&mut self, job: &Job, weight: i64, now: Time) {
        let state = job.state(now);
        self.sampled[state as usize] += weight;
        self.pages[state as usize] = 1;
        self.note_age(job, state, now);
    }

    pub fn cut_short(&mut self, is_among_dead: bool) {
        self.is_cut_short = true;
        self.may_be_empty |= is_among_dead;
    }

    fn add(&mut self, other: &Self) {
        add(&mut self.counted, &other.counted);
        add(&mut self.sampled, &other.sampled);
        add(&mut self.pages, &other.pages);
        self.is_cut_short |= other.is_cut_short;
        self.may_be_empty |= other.may_be_empty;
        self.oldest = self.oldest.max(other.oldest);
    }

    fn is_barely_sampled(&self) -> bool {
        self.is_cut_short && !self.may_be_empty && self.pages.iter().all(|&it| it < ENOUGH_PAGES)
    }

    /// A barely sampled cell is taken to have `typical` jobs, in the states of those that were counted.
    fn estimate(&self, part: Part, typical: i64) -> ByState {
        let total = self.counted.iter().sum::<i64>().max(1);
        State::ALL.map(|state| {
            let (counted, place) = (self.counted[state as usize], state as usize);
            // In a lane the running jobs come first.
            let is_whole = (state, part) == (State::Running, Part::on(Shelf::Queued))
                && counted < MOST_RUNNING as i64;
            counted.max(match self.pages[place] {
                _ if is_whole || !self.is_cut_short => 0,
                _ if self.is_barely_sampled() => counted * typical / total,
                ..ENOUGH_PAGES if !self.may_be_empty => 0,
                _ => self.sampled[place],
            })
        })
    }
}

fn add(total: &mut ByState, more: &ByState) {
    total.iter_mut().zip(more).for_each(|(total, more)| *total += more);
}

#[derive(Default)]
pub struct Cells(BTreeMap<(Text, Part), Cell>);

impl Cells {
    /// How many numbers [`Self::to_columns`] has for a cell.
    const NUMBERS: usize = 3 * State::ALL.len() + 4;

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&mut self, queue: &Text, part: Part) -> &mut Cell {
        self.0.entry((queue.clone(), part)).or_default()
    }

    pub fn count(&mut self, job: &Job, now: Time) {
        self.get(&job.queue.name, Part::of(job, now)).count(job, now);
    }

    pub fn add_all(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, cell)| self.0.entry(key).or_default().add(&cell));
    }

    pub fn is_any_cut_short(&self) -> bool {
        self.0.values().any(|cell| cell.is_cut_short)
    }

    /// The estimate of each cell that has jobs, in the form of a sample that is to be trusted.
    ///
    /// A cell that the sample has missed is not empty, and one that it has hit once is seldom as large as
    /// that suggests. Together the two kinds are measured well, so each gets their mean.
    pub fn settled(mut self) -> Self {
        let mut pools = BTreeMap::<Part, (i64, i64)>::new();
        for ((_, part), cell) in self.0.iter().filter(|(_, cell)| cell.is_barely_sampled()) {
            let (jobs, cells) = pools.entry(*part).or_default();
            (*jobs, *cells) = (*jobs + cell.sampled.iter().sum::<i64>(), *cells + 1);
        }
        self.0.retain(|(_, part), cell| {
            let sampled =
                cell.estimate(*part, pools.get(part).map_or(0, |(jobs, cells)| jobs / cells));
            *cell =
                Cell { sampled, pages: [ENOUGH_PAGES; _], oldest: cell.oldest, ..Cell::default() };
            sampled != ByState::default()
        });
        self
    }

    /// Where this sample is thin, takes the settled cells of a larger and older one in its place.
    pub fn fall_back_on(&mut self, older: &Self) {
        const MANY_PAGES: i64 = 16;
        for (key, cell) in &mut self.0 {
            if let Some(older) =
                older.0.get(key).filter(|_| cell.pages.iter().all(|&it| it < MANY_PAGES))
            {
                (cell.sampled, cell.pages) = (older.sampled, older.pages);
            }
        }
    }

    /// For settled cells.
    pub fn into_summaries(self, is_exact: bool) -> BTreeMap<Text, Summary> {
        let mut summaries = BTreeMap::new();
        for ((queue, _), cell) in self.0 {
            let it = summaries.entry(queue).or_insert(Summary { is_exact, ..Summary::default() });
            add(&mut it.jobs, &cell.sampled);
            it.oldest_ready_age = it.oldest_ready_age.max(cell.oldest);
        }
        summaries
    }

    /// The queue of each cell, and the numbers of one after the other.
    pub fn to_columns(&self) -> (Vec<Text>, Vec<i64>) {
        let numbers = self.0.iter().flat_map(|((_, part), cell)| {
            let oldest = cell.oldest.map_or(-1, |age| age.as_micros() as i64);
            let first = [part.0.into(), cell.is_cut_short.into(), cell.may_be_empty.into(), oldest];
            first.into_iter().chain(cell.counted).chain(cell.sampled).chain(cell.pages)
        });
        (self.0.keys().map(|(queue, _)| queue.clone()).collect(), numbers.collect())
    }

    pub fn from_columns(queues: Vec<Text>, numbers: &[i64]) -> Self {
        let read = |(queue, numbers): (Text, &[i64; Self::NUMBERS])| {
            let [part, is_cut_short, may_be_empty, oldest, ref by_state @ ..] = *numbers;
            let by_state = by_state.as_chunks().0;
            let cell = Cell {
                counted: by_state[0],
                sampled: by_state[1],
                pages: by_state[2],
                is_cut_short: is_cut_short != 0,
                may_be_empty: may_be_empty != 0,
                oldest: oldest.try_into().ok().map(Duration::from_micros),
            };
            ((queue, Part(part as u8)), cell)
        };
        Self(queues.into_iter().zip(numbers.as_chunks().0).map(read).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READY: usize = State::Ready as usize;

    /// The estimates for queues that each have one cell: counted, sampled, pages and whether it was cut short.
    fn estimates(given: &[(i64, i64, i64, bool)]) -> Vec<i64> {
        let mut cells = Cells::default();
        for (name, &(counted, sampled, pages, is_cut_short)) in (b'a'..).zip(given) {
            let cell = cells.get(&[name].into(), Part::on(Shelf::Queued));
            (cell.counted[READY], cell.sampled[READY]) = (counted, sampled);
            (cell.pages[READY], cell.is_cut_short) = (pages, is_cut_short);
        }
        let (queues, numbers) = cells.to_columns();
        let summaries = Cells::from_columns(queues, &numbers).settled().into_summaries(false);
        summaries.values().map(|it| it.jobs[READY]).collect()
    }

    #[test]
    fn a_whole_count_beats_the_sample() {
        assert_eq!(estimates(&[(20, 10_000, 1, false), (0, 500, 9, false)]), [20]);
    }

    #[test]
    fn a_count_that_was_cut_short_is_the_least() {
        assert_eq!(estimates(&[(100, 9000, 9, true), (100, 30, 9, true)]), [9000, 100]);
    }

    #[test]
    fn barely_sampled_cells_share_their_total() {
        let given = [(10, 0, 0, true), (10, 900, 1, true), (10, 0, 0, true), (10, 5000, 5, true)];
        assert_eq!(estimates(&given), [300, 300, 300, 5000]);
    }
}
