//! Reading one page from each stretch of the job table.

use super::cells::{Cells, Part};
use crate::job::Job;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::hash;
use crate::time::Time;

statements! {
    ON_PAGE = "SELECT", Job::columns(), "FROM queue_ext.job
        WHERE ctid >= format('(%s,0)', $1)::tid AND ctid < format('(%s,0)', $1 + 1)::tid";
}

/// The length of the stretches that give at most so many pages. It seldom changes as the table grows,
/// so the same pages are read each time: they stay in memory, and the estimate does not flicker.
pub fn stretch_for(most_pages: i64) -> i64 {
    let pages = u64::from(Table::Job.relation().pages());
    pages.div_ceil(most_pages.unsigned_abs()).next_power_of_two() as i64
}

/// Samples the stretch that begins at the page `first`. False if that is beyond the table's end.
pub fn one(cells: &mut Cells, first: i64, stretch: i64, now: Time) -> bool {
    if first >= Table::Job.relation().pages().into() {
        return false;
    }
    // The first page of each could keep step with a pattern in the pushes.
    let (page, mut found) = (first + (hash(&first) % stretch as u64) as i64, Cells::default());
    ON_PAGE.each(Latest, &[&page], |row| {
        let job = Job::read(row);
        found.get(&job.queue.name, Part::of(&job, now)).sample(&job, stretch, now);
    });
    cells.add_all(found);
    true
}

pub fn all(most_pages: i64, now: Time) -> Cells {
    let (mut cells, stretch, mut first) = (Cells::default(), stretch_for(most_pages), 0);
    while one(&mut cells, first, stretch, now) {
        first += stretch;
    }
    cells
}
