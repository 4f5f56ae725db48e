//! One tick of one schedule.
//!
//! A tick pushes its job and moves `next_run_at` in one transaction, under the row's lock, so it
//! happens once whoever else is at it and whatever crashes.

use crate::ops::cron::Expression;
use crate::ops::cron::zone::Zone;
use crate::ops::schedule::{self, Schedule};
use crate::pg::extension::Table;
use crate::pg::record::record;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::table::{OpenTable, RowId};
use crate::text::Text;
use crate::time::Time;
use crate::worker::budget::Progress;

statements! {
    ADVANCE = "
        UPDATE queue_ext.schedule
        SET next_run_at = $2, last_run_at = coalesce($3, last_run_at), last_job_id = coalesce($4, last_job_id)
        WHERE ctid = $1";
}

record! {
    /// What is read of a schedule before its tick. The payload is not, since reading it can fail.
    pub struct Due {
        pub row_id: RowId = "tableoid, ctid",
        pub name: Text = "name AS due_name",
        pub next_run_at: Time,
        last_job_id: Option<i64>,
        legacy_timezone: bool,
    }
}

impl Due {
    /// The select list for [`Self::read`] and then [`Self::tick`].
    pub fn columns_and_schedule() -> String {
        [Self::columns(), Schedule::columns()].join(", ")
    }

    pub fn try_lock(&self) -> bool {
        OpenTable::with(Table::Schedule, |table| table.try_lock(self.row_id))
    }

    /// Counts the job, if it pushed one. The row must be locked.
    pub fn tick(&self, rest_of_row: &Row, now: Time) -> Progress {
        let it = Schedule::read(rest_of_row);
        let parse_zone = if self.legacy_timezone { Zone::parse_legacy } else { Zone::parse };
        let zone = parse_zone(&it.timezone).unwrap_or_else(|error| error.raise());
        let expression = Expression::parse(&it.cron).unwrap_or_else(|error| error.raise());
        // Counted from now, so the ticks that were missed become this one.
        let next = schedule::next_tick(&expression, &zone, now);
        let pushed = it.push(self.last_job_id);
        ADVANCE.run(Latest, &[&self.row_id.tid, &next, &pushed.map(|_| now), &pushed]);
        Progress { count: usize::from(pushed.is_some()), next }
    }
}
