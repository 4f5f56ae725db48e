//! Counting the queued jobs, one queue at a time.
//!
//! The walk reads the head of each lane even when it has counted enough, since the oldest job is one
//! of those. Among dead rows it skips to where shared memory says that jobs are.

use std::ops::ControlFlow::{self, Break, Continue};

use super::cells::{Cells, MOST_RUNNING, Part};
use super::shelves::live_job;
use crate::flow::outside;
use crate::job::lane_sql::{IN_A_LANE, QUEUE_HASH};
use crate::job::{Job, Shelf, State};
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::WithDead, statements};
use crate::pg::table::OpenTable;
use crate::pg::varlena::hash_of_text;
use crate::shared;
use crate::shared::lane::{Key, LaneId};
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::Point;
use crate::text::Text;
use crate::time::Time;

statements! {
    FROM_KEY = "
        SELECT queue, priority, bucket, due_at, id, tableoid, ctid FROM queue_ext.job
        WHERE", IN_A_LANE, "AND (", QUEUE_HASH, ", priority, bucket, due_at, id) >= ($1, $2, $3, $4, $5)
        ORDER BY", QUEUE_HASH, ", priority, bucket, due_at, id";
}

/// A walk starts a statement at most so often in a queue, and once more for each row that it may count.
const FEWEST_STARTS: usize = 16;

/// Counts the first queue whose name has this hash or a greater one. Returns its hash.
pub fn count_next(cells: &mut Cells, hash: i64, most: usize, now: Time) -> Option<i64> {
    let queue = Walk::new(cells, None, [most, most], now).run(hash)?;
    Some(hash_of_text(&queue))
}

pub fn count_due(cells: &mut Cells, queue: &Text, most: usize, now: Time) {
    Walk::new(cells, Some(queue.clone()), [most, 0], now).run(hash_of_text(queue));
}

struct Walk<'a> {
    cells: &'a mut Cells,
    queue: Option<Text>,
    /// How many more rows it may look at that are due, and that are not.
    room: [usize; 2],
    running: usize,
    now: Time,
}

type Place = (LaneId, Key);

impl<'a> Walk<'a> {
    fn new(cells: &'a mut Cells, queue: Option<Text>, room: [usize; 2], now: Time) -> Self {
        Self { cells, queue, room, running: 0, now }
    }

    fn run(mut self, mut hash: i64) -> Option<Text> {
        let mut place = Some((LaneId::BEFORE_ALL, Key::START));
        let mut starts = FEWEST_STARTS + self.room[0];
        OpenTable::with(Table::Job, |table| {
            while let Some((lane, from)) = place.take_if(|_| starts > 0) {
                starts -= 1;
                let params = [
                    &hash as _,
                    &lane.priority as _,
                    &lane.bucket as _,
                    &from.at as _,
                    &from.id as _,
                ];
                FROM_KEY.scan(WithDead, &params, |row| {
                    let queue: QueueKey = row.get();
                    if *self.queue.get_or_insert_with(|| queue.name.clone()) != queue.name {
                        return Break(());
                    }
                    let lane = LaneId { priority: row.get(), bucket: row.get() };
                    let key = Key { at: row.get(), id: row.get() };
                    self.look(&queue, (lane, key), live_job(table, row))
                        .map_break(|it| place = Some(it))
                });
                hash = self.queue.as_deref().map_or(hash, hash_of_text);
            }
        });
        let queue = self.queue?;
        if place.is_some() {
            self.cells.get(&queue, Part::on(Shelf::Queued)).cut_short(true);
            self.cells.get(&queue, Part::NOT_DUE).cut_short(true);
        }
        Some(queue)
    }

    /// Breaks with the place to go on from.
    fn look(
        &mut self,
        queue: &QueueKey,
        (lane, key): Place,
        job: Option<Job>,
    ) -> ControlFlow<Place> {
        let is_due = key.at <= self.now;
        let end = if is_due { Key::first_after(self.now) } else { Key::END };
        if job.is_none()
            && let Some(next) = next_job_at(queue, lane, key).filter(|&next| next > key)
        {
            return Break((lane, next));
        }
        // The jobs on the other two shelves are counted in `job_timer`.
        let job = job.filter(|job| job.shelf == Shelf::Queued);
        let cell = self
            .cells
            .get(&queue.name, if is_due { Part::on(Shelf::Queued) } else { Part::NOT_DUE });
        job.iter().for_each(|job| cell.count(job, self.now));
        let room = &mut self.room[usize::from(!is_due)];
        if job.as_ref().is_some_and(|job| job.state(self.now) == State::Running)
            && self.running < MOST_RUNNING
        {
            self.running += 1;
        } else if *room > 0 {
            *room -= 1;
        } else {
            cell.cut_short(job.is_none());
            return Break((lane, end));
        }
        Continue(())
    }
}

/// The first key from this one on at which the lane may have a job, if that is known.
fn next_job_at(queue: &QueueKey, lane: LaneId, key: Key) -> Option<Key> {
    let known = shared::with_queue(queue, |partition| partition.registry.lane(queue, lane))??;
    // Nobody tells the lanes of the changes that a subscription applies.
    (!outside::is_on_hold()).then(|| known.span_from(key).map_or(Key::END, |span| span.first))
}
