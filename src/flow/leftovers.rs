//! Unsettled work, passed from one transaction to a later one through the table `leftover`.

use std::time::Duration;

use crate::error::Error;
use crate::job::queue;
use crate::pg::array::Array;
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::txn;
use crate::txn::commit_work::CommitWork;
use crate::txn::id_set::IdSet;

statements! {
    INSERT = "INSERT INTO queue_ext.leftover (task, queue, key, ids) VALUES ($1, $2, $3, $4)";
    /// The oldest first, since what is left over again must not keep the rest waiting.
    TAKE: whole_table = "
        DELETE FROM queue_ext.leftover WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queue_ext.leftover ORDER BY age(xmin) DESC LIMIT $1 FOR UPDATE SKIP LOCKED))
        RETURNING task, queue, key, ids";
    COUNT: whole_table = "SELECT count(*) FROM (SELECT FROM queue_ext.leftover LIMIT $1) first";
    OF_DEPENDENCIES: whole_table = "SELECT FROM queue_ext.leftover WHERE ids IS NOT NULL LIMIT 1";
    GROUPS_OF_QUEUE = "SELECT key FROM queue_ext.leftover WHERE queue = $1 AND task = 'group'";
    OF_GROUP = "SELECT FROM queue_ext.leftover WHERE queue = $1 AND key = $2 AND task = 'group' LIMIT 1";
}

/// How soon the worker tries again what was locked.
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// How many one commit adopts, since others wait for the locks that it holds meanwhile.
pub const BATCH: usize = 1000;

/// The names of the tasks are part of the stored format.
pub fn leave(work: &CommitWork) {
    let insert =
        |task: &str, queue: Option<&QueueKey>, key: Option<&Text>, ids: Option<Vec<i64>>| {
            INSERT
                .run(Latest, &[&task, &queue.map(|queue| queue.name.clone()), &key.cloned(), &ids]);
            let due = clock::now() + RETRY_AFTER;
            txn::with(|txn| txn.hints().call_worker(due));
        };
    for (task, ids) in [
        ("done", &work.done),
        ("dropped", &work.dropped),
        ("pushed", &work.pushed),
        ("blocked", &work.blocked),
    ] {
        if !ids.is_empty() {
            insert(task, None, None, Some(ids.runs().flat_map(<[i64; 2]>::from).collect()));
        }
    }
    work.groups.keys().for_each(|(queue, key)| insert("group", Some(queue), Some(key), None));
    work.keys.iter().for_each(|(queue, key)| insert("key", Some(queue), Some(key), None));
    work.regrouped.iter().for_each(|queue| insert("regrouped", Some(queue), None, None));
}

/// Moves as many leftovers into `work` as it asks for, of those that no other transaction has taken.
pub fn adopt(work: &mut CommitWork) {
    TAKE.each(Latest, &[&limit(work.leftovers_to_adopt)], |row| {
        let task: Text = row.get();
        let (queue, key) = (row.get::<Option<Text>>().map(queue::named), row.get::<Option<Text>>());
        let bounds: Vec<i64> =
            row.get::<Option<Array<i64>>>().iter().flat_map(Array::elements).flatten().collect();
        let add_to =
            |ids: &mut IdSet| bounds.chunks_exact(2).for_each(|run| ids.add_run(run[0], run[1]));
        match (&*task, queue, key) {
            (b"done", ..) => add_to(&mut work.done),
            (b"dropped", ..) => add_to(&mut work.dropped),
            (b"pushed", ..) => add_to(&mut work.pushed),
            (b"blocked", ..) => add_to(&mut work.blocked),
            (b"group", Some(queue), Some(key)) => work.rescan_group(&queue, &key),
            (b"key", Some(queue), Some(key)) => _ = work.keys.insert((queue, key)),
            (b"regrouped", Some(queue), _) => _ = work.regrouped.insert(queue),
            _ => Error::version_mismatch("A leftover has an unknown task.").raise(),
        }
    });
}

/// Has this transaction's commit settle at `most` so many leftovers, and returns how many that is now.
pub fn adopt_at_commit(most: usize) -> usize {
    if !are_possible() {
        return 0;
    }
    let count = COUNT.one(Latest, &[&limit(most)], |row| row.get::<i64>());
    if count > 0 {
        txn::with(|txn| txn.work().adopt_leftovers(most));
    }
    count as usize
}

fn limit(rows: usize) -> i64 {
    rows.try_into().unwrap_or(i64::MAX)
}

/// A cheap test that spares the statements below on most databases.
pub fn are_possible() -> bool {
    !Table::Leftover.relation().has_no_pages()
}

pub fn has_dependencies() -> bool {
    OF_DEPENDENCIES.run(Latest, &[]) > 0
}

pub fn groups_of(queue: &QueueKey) -> Vec<Text> {
    GROUPS_OF_QUEUE.all(Latest, &[&queue.name], |row| row.get())
}

pub fn has_group(queue: &QueueKey, key: &Text) -> bool {
    OF_GROUP.run(Latest, &[&queue.name, key]) > 0
}
