//! The steps of a survey. Each is short, and a survey can be put aside after any of them.

use super::cells::Cells;
use super::shelves::{self, AFTER_ALL_SHELVES};
use super::{lanes, sample};
use crate::pg::clock;
use crate::pg::record::record;
use crate::text::Text;

/// How many pages a survey samples, and about how many rows it counts.
#[derive(Clone, Copy)]
pub struct Effort {
    pub pages: i64,
    rows: i64,
}

impl Effort {
    pub const QUICK: Self = Self { pages: 1024, rows: 20_000 };
    pub const THOROUGH: Self = Self { pages: 16_384, rows: 400_000 };

    /// The sample has met the cells that are large enough to matter.
    fn rows_for_each(self, sampled_cells: usize) -> i64 {
        (self.rows / sampled_cells.max(1) as i64).clamp(self.rows / 5000, self.rows / 20)
    }
}

const SAMPLING: u8 = b's';
const TIMERS: u8 = b't';
const PARKED: u8 = b'p';
const LANES: u8 = b'l';
const FINISHED: u8 = b'f';

record! {
    /// How far a survey has come.
    pub struct Place {
        stage: u8 => writable,
        /// While it samples, the length of a stretch. Afterwards, how many rows it counts of each cell.
        stride: i64 => writable,
        /// The next page or hash, or the last shelf.
        number: i64 => writable,
        last_queue: Text => writable,
    }
}

impl Place {
    pub fn start(effort: Effort) -> Self {
        Self::at(SAMPLING, sample::stretch_for(effort.pages), 0)
    }

    pub fn after_sample(effort: Effort, sampled_cells: usize) -> Self {
        Self::at(TIMERS, effort.rows_for_each(sampled_cells), AFTER_ALL_SHELVES.into())
    }

    fn at(stage: u8, stride: i64, number: i64) -> Self {
        Self { stage, stride, number, last_queue: Text::default() }
    }

    pub fn is_sampling(&self) -> bool {
        self.stage == SAMPLING
    }

    pub fn is_finished(&self) -> bool {
        self.stage == FINISHED
    }

    /// False at the end of the sample, from where the caller goes on with [`Self::after_sample`], and at the very end.
    pub fn step(&mut self, cells: &mut Cells) -> bool {
        let (now, most) = (clock::now(), self.stride as usize);
        match self.stage {
            SAMPLING if sample::one(cells, self.number, self.stride, now) => {
                self.number += self.stride
            }
            TIMERS => {
                match shelves::count_timers(cells, (self.number as u8, &self.last_queue), most, now)
                {
                    Some((letter, queue)) => {
                        (self.number, self.last_queue) = (letter.into(), queue)
                    }
                    None => *self = Self::at(PARKED, self.stride, 0),
                }
            }
            PARKED => match shelves::count_parked(cells, &self.last_queue, most, now) {
                Some(queue) => self.last_queue = queue,
                None => *self = Self::at(LANES, self.stride, i64::MIN),
            },
            LANES => match lanes::count_next(cells, self.number, most, now)
                .and_then(|it| it.checked_add(1))
            {
                Some(hash) => self.number = hash,
                None => self.stage = FINISHED,
            },
            _ => return false,
        }
        true
    }
}

/// A reader's own survey.
pub fn quick() -> Cells {
    let mut cells = sample::all(Effort::QUICK.pages, clock::now());
    let mut place = Place::after_sample(Effort::QUICK, cells.len());
    while place.step(&mut cells) {}
    cells
}
