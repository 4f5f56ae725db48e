//! The jobs that may match a filter, by the indexes. It is a generous choice, and in no order.

use std::ffi::CStr;
use std::iter::successors;
use std::ops::ControlFlow::{self, Break, Continue};

use super::Filter;
use crate::job::lane_sql::{IN_A_LANE, QUEUE_HASH};
use crate::job::{Shelf, State, claimed};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::row::Row;
use crate::pg::spi::{
    Snapshot::{Transaction, WithDead},
    statements,
};
use crate::pg::table::{Next, scan_keys};
use crate::pg::value::{Params, Value};
use crate::pg::varlena::{LazyText, hash_of_text};
use crate::shared::lane::LaneId;

statements! {
    CHILDREN = "SELECT id FROM queue_ext.job WHERE parent_id = $1";
    NEXT_LANE = "SELECT", QUEUE_HASH, ", priority, bucket, attempt FROM queue_ext.job
        WHERE", IN_A_LANE, "AND (", QUEUE_HASH, ", priority, bucket) > ($1, $2, $3)
        ORDER BY", QUEUE_HASH, ", priority, bucket LIMIT 1";
}

/// It is called for each entry that is read, with `None` if that is no candidate.
pub type Visit<'a> = &'a mut dyn FnMut(Option<i64>) -> ControlFlow<()>;

/// Visits them until `visit` breaks. False if no index can help.
pub fn each(filter: &Filter, visit: Visit) -> ControlFlow<(), bool> {
    if let Some(parent) = filter.parent_id {
        let mut flow = Continue(());
        CHILDREN.scan(Transaction, &[&parent], |row| {
            flow = visit(row.get());
            flow
        });
        return flow.map_continue(|()| true);
    }
    if !State::ALL.into_iter().any(|state| state != State::Running && filter.allows(state)) {
        let mut ids = claimed::with_leases().into_iter();
        return ids.try_for_each(|id| visit(Some(id))).map_continue(|()| true);
    }
    if filter.queue.is_none() && filter.state.is_none() && filter.group_key.is_none() {
        return Continue(false);
    }
    match (Indexes { filter, visit }).read() {
        Continue(()) => Continue(true),
        Break(Stop::NoIndex) => Continue(false),
        Break(Stop::Done) => Break(()),
    }
}

enum Stop {
    Done,
    NoIndex,
}

struct Indexes<'a> {
    filter: &'a Filter,
    visit: Visit<'a>,
}

impl Indexes<'_> {
    fn read(&mut self) -> ControlFlow<Stop> {
        let filter = self.filter;
        let may_be_on =
            |shelf| State::ALL.into_iter().any(|it| filter.allows(it) && it.can_be_on(shelf));
        let queue = Vec::from_iter(filter.queue.iter().map(|it| it as &dyn Value));
        let (finished, unfinished): (Vec<_>, Vec<_>) =
            Shelf::all().filter(|&shelf| may_be_on(shelf)).partition(|shelf| shelf.is_finished());
        let mut timers = finished;

        if let (Some(key), false) = (&filter.group_key, unfinished.is_empty()) {
            let equal = Vec::from_iter(queue.iter().flat_map(|&queue| [queue, key]));
            self.scan(c"job_group", &equal, |row| {
                (*row.skip(1).get::<LazyText>().bytes() == **key).then(|| row.skip(1).get())
            })?;
        } else if filter.state == Some(State::Blocked.name()) {
            timers.extend([Shelf::Blocked, Shelf::Sleeping]);
            self.parked(&queue)?;
            // A suspended job lies among the scheduled ones, which may be many more.
            self.scan_of((Table::Checkpoint, c"checkpoint_pkey"), (&[], Next::Any), |row| {
                let (job, is_await): (i64, bool) = (row.get(), row.skip(1).get());
                is_await.then_some(job)
            })?;
        } else if !unfinished.is_empty() {
            self.lanes()?;
            if filter.state.is_none() {
                timers.push(Shelf::Blocked);
                self.parked(&queue)?;
            }
        }
        timers.into_iter().try_for_each(|shelf| {
            let equal = [&[&shelf as &dyn Value][..], &queue].concat();
            self.scan(c"job_timer", &equal, |row| row.skip(3).get())
        })
    }

    /// The ready and the scheduled jobs are each a stretch of every lane, and the others may be millions.
    fn lanes(&mut self) -> ControlFlow<Stop> {
        /// Finding a lane takes as long as reading so many keys.
        const KEYS_FOR_A_LANE: usize = 512;
        let (hash, now) = (self.filter.queue.as_deref().map(hash_of_text), clock::now());
        let id = |row: &Row| row.skip(4).get();
        let stretch = match (self.filter.allows(State::Ready), self.filter.allows(State::Scheduled))
        {
            (true, false) => Next::UpTo(&now),
            (false, true) => Next::Above(&now),
            _ => {
                return self.scan(
                    c"job_lane",
                    &Vec::from_iter(hash.iter().map(|it| it as &dyn Value)),
                    id,
                );
            }
        };
        let next = |&(hash, lane): &(i64, LaneId)| {
            let read = |row: &Row| (row.get(), LaneId { priority: row.get(), bucket: row.get() });
            NEXT_LANE.first(WithDead, &[&hash, &lane.priority, &lane.bucket], read)
        };
        let lanes = successors(next(&(hash.unwrap_or(i64::MIN), LaneId::BEFORE_ALL)), next);
        lanes.take_while(|lane| hash.is_none_or(|hash| hash == lane.0)).try_for_each(
            |(hash, lane)| {
                (0..KEYS_FOR_A_LANE)
                    .try_for_each(|_| (self.visit)(None))
                    .map_break(|()| Stop::Done)?;
                self.scan_of(
                    (Table::Job, c"job_lane"),
                    (&[&hash, &lane.priority, &lane.bucket], stretch),
                    id,
                )
            },
        )
    }

    fn parked(&mut self, queue: Params) -> ControlFlow<Stop> {
        self.scan(c"job_urgency", queue, |row| row.skip(3).get())
    }

    fn scan(
        &mut self,
        index: &CStr,
        equal: Params,
        id: impl Fn(&Row) -> Option<i64>,
    ) -> ControlFlow<Stop> {
        self.scan_of((Table::Job, index), (equal, Next::Any), id)
    }

    fn scan_of(
        &mut self,
        index: (Table, &CStr),
        which: (Params, Next),
        id: impl Fn(&Row) -> Option<i64>,
    ) -> ControlFlow<Stop> {
        let flow = scan_keys(index, which, &mut |row| (self.visit)(id(row)));
        flow.map_or(Break(Stop::NoIndex), |flow| flow.map_break(|()| Stop::Done))
    }
}
