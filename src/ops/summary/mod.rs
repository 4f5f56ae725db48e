//! The rows of `queue_summary`: counted where the jobs are few, and estimated where they are many.
//!
//! An estimate comes from a *survey*, which reads a sample of the table's pages and then counts each
//! queue's jobs in the indexes, up to a limit. So a small number is counted, and a large one comes
//! from the sample. A reader makes a quick survey itself, and the worker stores a thorough one.

mod cells;
mod exact;
mod lanes;
mod sample;
mod shelves;
pub mod stored;
mod survey;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::cells::{ByState, Cells};
use self::exact::Size;
use self::survey::Effort;
use crate::job::State;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Transaction, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;

statements! {
    CONFIGURED: whole_table = "SELECT queue, paused FROM queue_ext.setting WHERE queue <> ''";
}

/// With more cells than this in the stored survey, a reader does not count again.
const MOST_CELLS_RECOUNTED: usize = 400;

#[derive(Default)]
pub struct Summary {
    pub jobs: ByState,
    pub oldest_ready_age: Option<Duration>,
    pub is_paused: bool,
    pub is_exact: bool,
}

impl Summary {
    /// For a count that was given up: it is the least that there are.
    fn raise_to(&mut self, estimate: &Self) {
        self.jobs = std::array::from_fn(|state| self.jobs[state].max(estimate.jobs[state]));
        self.oldest_ready_age = self.oldest_ready_age.max(estimate.oldest_ready_age);
    }
}

/// For each queue that has jobs or settings, or for those of them that are `named`.
pub fn of(named: Option<BTreeSet<Text>>) -> BTreeMap<Text, Summary> {
    let size = Size::find();
    let mut queues = match &named {
        None if size.is_small => exact::of_all(),
        None => estimate(),
        Some(names) => of_named(names, size),
    };
    let mut configured = BTreeSet::new();
    CONFIGURED.each(Transaction, &[], |row| {
        let queue: Text = row.get();
        if named.as_ref().is_none_or(|names| names.contains(&queue)) {
            let without_jobs = Summary { is_exact: size.is_small, ..Summary::default() };
            queues.entry(queue.clone()).or_insert(without_jobs).is_paused = row.get();
            configured.insert(queue);
        }
    });
    queues.retain(|queue, it| it.jobs != ByState::default() || configured.contains(queue));
    queues
}

fn of_named(names: &BTreeSet<Text>, size: Size) -> BTreeMap<Text, Summary> {
    let estimate = LazyCell::new(estimate);
    let of = |name: &Text| {
        let mut summary = exact::of_queue(name, size);
        if !summary.is_exact {
            estimate.get(name).inspect(|estimate| summary.raise_to(estimate));
        }
        (name.clone(), summary)
    };
    names.iter().map(of).collect()
}

fn estimate() -> BTreeMap<Text, Summary> {
    let stored = stored::latest();
    stored::ask_for_more(stored.is_none());
    let cells = match stored {
        Some(cells) if cells.len() > MOST_CELLS_RECOUNTED => cells,
        stored => {
            let mut cells = survey::quick();
            cells.fall_back_on(&stored.unwrap_or_default());
            cells.settled()
        }
    };
    cells.into_summaries(false)
}

/// The ready jobs of each queue, counted up to about `most` and estimated beyond.
pub fn ready_in(queues: &[QueueKey], most: usize) -> Vec<i64> {
    let (mut cells, now) = (Cells::default(), clock::now());
    queues.iter().for_each(|queue| lanes::count_due(&mut cells, &queue.name, most, now));
    if cells.is_any_cut_short() {
        cells.add_all(sample::all(Effort::QUICK.pages, now));
        cells.fall_back_on(&stored::latest().unwrap_or_default());
    }
    let summaries = cells.settled().into_summaries(false);
    let ready = |queue: &QueueKey| Some(summaries.get(&queue.name)?.jobs[State::Ready as usize]);
    queues.iter().map(|queue| ready(queue).unwrap_or(0)).collect()
}
