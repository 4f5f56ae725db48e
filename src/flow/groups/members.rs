//! Reading a group's unfinished jobs, as far as its floors say that there may be any.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::job::Job;
use crate::job::settings::GroupOrder;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::table::{Lookup, lookups};
use crate::shared::group_floors::{GroupFloor, jobs_between};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Spans;
use crate::text::Text;

lookups! {
    BY_ID = Job("queue, group_key, turn, id") => Job::columns();
}

const IN_LINE: &str =
    "FROM queue_ext.job WHERE queue = $1 AND group_key = $2 AND shelf IN ('p', 's')";

statements! {
    OF_ONE_PRIORITY = "SELECT", Job::columns(), IN_LINE, "AND priority = $3 AND id BETWEEN $4 AND $5 ORDER BY id";
    OF_SEVERAL = "SELECT", Job::columns(), IN_LINE, "
        AND (priority, id) >= ($3, $4) AND (priority, id) <= ($5, $6) ORDER BY priority, id";
}

#[derive(Clone, Copy)]
pub(super) struct Members<'a> {
    pub queue: &'a QueueKey,
    pub key: &'a Text,
}

impl Members<'_> {
    /// Those with a turn, in id order.
    pub fn holders(self, ids: Spans<i64, 2>) -> Vec<Job> {
        let mut holders = Vec::new();
        self.by_id(true, ids, |job| {
            holders.push(job);
            Continue(())
        });
        holders
    }

    pub fn first_holder(self, ids: Spans<i64, 2>) -> Option<Job> {
        self.by_id(true, ids, Break)
    }

    /// Visits those without a turn in the order in which they get one, until `visit` breaks with a job.
    /// In the order `'priority'` it leaves out the blocked ones.
    pub fn in_line(
        self,
        order: GroupOrder,
        floor: &GroupFloor,
        visit: impl FnMut(Job) -> ControlFlow<Job>,
    ) -> Option<Job> {
        match order {
            GroupOrder::Strict | GroupOrder::Loose => self.by_id(false, floor.waiting, visit),
            GroupOrder::Priority => self.by_urgency(floor.by_urgency, visit),
        }
    }

    fn by_id(
        self,
        turn: bool,
        ids: Spans<i64, 2>,
        mut visit: impl FnMut(Job) -> ControlFlow<Job>,
    ) -> Option<Job> {
        let ranges = ids.iter().map(|span| span.first..=span.last);
        let wanted = (&[&self.queue.name as _, self.key as _, &turn as _][..], ranges);
        BY_ID.scan(Latest, wanted, |row| visit(Job::read(row))).break_value()
    }

    fn by_urgency(
        self,
        spans: Spans<i64, 4>,
        mut visit: impl FnMut(Job) -> ControlFlow<Job>,
    ) -> Option<Job> {
        let (queue, key) = (&self.queue.name, self.key);
        spans.iter().map(jobs_between).find_map(|[(from, first), (to, last)]| {
            let mut stopped_at = None;
            let visit = |row: &Row| visit(Job::read(row)).map_break(|job| stopped_at = Some(job));
            // A scan stops only at a bound on the first column that is not fixed.
            if from == to {
                OF_ONE_PRIORITY.scan(Latest, &[queue, key, &from, &first, &last], visit);
            } else {
                OF_SEVERAL.scan(Latest, &[queue, key, &from, &first, &to, &last], visit);
            }
            stopped_at
        })
    }
}
