//! Unsettled work, passed from one transaction to a later one through the table `leftover`.
//!
//! Each row has a time from which the worker takes it. Shared memory keeps a floor under those
//! times, so that nobody walks the dead entries of the rows that have been taken.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use crate::error::Error;
use crate::job::queue;
use crate::pg::array::Array;
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::row::Row;
use crate::pg::spi::Snapshot::{Dirty, Latest};
use crate::pg::spi::statements;
use crate::pg::table::OpenTable;
use crate::shared::databases::LeftoverFloor;
use crate::shared::group_floors::GroupFloor;
use crate::shared::queue_key::QueueKey;
use crate::shared::spans::{Span, Spans};
use crate::text::Text;
use crate::time::Time;
use crate::txn::commit_work::{
    Adoption, GroupNews, MOST_IN_MEMORY, Settled, Step, Task, Unsettled,
};
use crate::txn::id_set::IdSet;
use crate::{shared, txn};

statements! {
    /// Row `n` takes the elements of `$5` after `$4[n - 1]`, as far as `$4[n]`.
    INSERT = "
        INSERT INTO queue_ext.leftover (task, queue, key, ids, due_at)
        SELECT task, nullif(queue, ''), nullif(key, ''),
               nullif(($5)[coalesce(($4)[n - 1], 0) + 1 : ($4)[n]], '{}'), $6 + (n - 1) * interval '1 us'
        FROM unnest($1, $2, $3) WITH ORDINALITY new (task, queue, key, n)";
    BETWEEN = "
        SELECT tableoid, ctid, task, queue, key, ids, due_at FROM queue_ext.leftover
        WHERE due_at BETWEEN $1 AND $2 ORDER BY due_at";
    DELETE = "DELETE FROM queue_ext.leftover WHERE ctid = ANY ($1)";
    FIRST = "SELECT due_at, task FROM queue_ext.leftover WHERE due_at >= $1 ORDER BY due_at LIMIT 1";
    COUNT = "SELECT count(*) FROM (SELECT FROM queue_ext.leftover WHERE due_at >= $1 LIMIT $2) first";
    ANY_DEPENDENCY: whole_table = "
        SELECT FROM queue_ext.leftover WHERE queue IS NULL AND task <> 'signalled' LIMIT 1";
    DROPPED = "SELECT ids FROM queue_ext.leftover WHERE task = 'dropped' AND due_at >= $1";
    SIGNALLED = "SELECT ids FROM queue_ext.leftover WHERE task = 'signalled' AND due_at >= $1";
    GROUPS_OF_QUEUE = "
        SELECT key FROM queue_ext.leftover WHERE queue = $1 AND due_at >= $2 AND task = 'group'
        ORDER BY due_at LIMIT $3";
    OF_GROUP = "
        SELECT ids FROM queue_ext.leftover WHERE queue = $1 AND key = $2 AND due_at >= $3 AND task = 'group'";
}

/// How soon the worker tries again what was locked.
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// A row that is due later than this is from before the clock was set back, and counts as due.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How many rows one commit adopts.
pub const BATCH: usize = 128;
/// So many of them are from the last second, so that a new one need not wait behind a great many.
const RECENT: (usize, Duration) = (16, Duration::from_secs(1));

/// These names, and `group`, `key`, `regrouped` and `signalled`, are part of the stored format.
const NAMES: [&str; Task::ALL.len()] = ["done", "died", "dropped", "unlinked", "pushed", "blocked"];

#[derive(Clone, Copy)]
pub enum When {
    Now,
    /// For what another transaction holds up.
    AfterAPause,
}

/// The columns of the rows to insert. An empty name or key stands for none.
#[derive(Default)]
struct Rows {
    tasks: Vec<Text>,
    queues: Vec<Text>,
    keys: Vec<Text>,
    ends: Vec<i64>,
    ids: Vec<i64>,
}

impl Rows {
    fn add(
        &mut self,
        task: &str,
        about: Option<(&QueueKey, &Text)>,
        ids: impl IntoIterator<Item = i64>,
    ) {
        self.tasks.push(task.as_bytes().into());
        self.queues.push(about.map(|(queue, _)| queue.name.clone()).unwrap_or_default());
        self.keys.push(about.map(|(_, key)| key.clone()).unwrap_or_default());
        self.ids.extend(ids);
        self.ends.push(self.ids.len() as i64);
    }
}

pub fn leave(work: &Unsettled, when: When) {
    if work.size() == 0 {
        return;
    }
    let mut rows = Rows::default();
    for Step { task, first, last, after } in &work.resumed {
        rows.add(NAMES[*task as usize], None, [*first, *last, *after]);
    }
    for (task, ids) in work.all_jobs().filter(|(_, ids)| !ids.is_empty()) {
        rows.add(NAMES[task as usize], None, ids.runs().flat_map(<[i64; 2]>::from));
    }
    if !work.signalled.is_empty() {
        rows.add("signalled", None, work.signalled.runs().flat_map(<[i64; 2]>::from));
    }
    for ((queue, key), news) in &work.groups {
        let mut floor = news.ids;
        if let Some(Settled { floor: found, .. }) = news.settled {
            // A row cannot say that the floor leaves out delayed jobs.
            floor.add(if found.is_for_loose_order { &GroupFloor::UNKNOWN } else { &found });
        }
        let ids = [bounds(floor.holding), bounds(floor.waiting), bounds(floor.by_urgency)];
        rows.add("group", Some((queue, key)), ids.concat());
    }
    work.keys.iter().for_each(|(queue, key)| rows.add("key", Some((queue, key)), []));
    work.regrouped.iter().for_each(|about| rows.add("regrouped", Some(about), []));

    let pause = if let When::AfterAPause = when { RETRY_AFTER } else { Duration::ZERO };
    let due = clock::now() + pause;
    INSERT.run(Latest, &[&rows.tasks, &rows.queues, &rows.keys, &rows.ends, &rows.ids, &due]);
    // From now on the rows hold the floor down, committed or not.
    with_floor(|floor| floor.lower(due));
    txn::with(|txn| txn.hints().call_worker(due));
}

/// Removes leftovers that no other transaction has taken, and returns what they were about.
pub fn adopt(adoption: Adoption) -> Unsettled {
    let (mut work, now) = (Unsettled::default(), clock::now());
    let Some(floor) = floor() else { return work };
    let (most_rows, most_ids) = match adoption {
        Adoption::All => (usize::MAX, usize::MAX),
        _ => (BATCH, MOST_IN_MEMORY / 2),
    };
    let mut take = |from: Time, to: Time, most_rows: usize| {
        let mut taken = Vec::new();
        OpenTable::with(Table::Leftover, |table| {
            BETWEEN.scan(Latest, &[&from, &to], |row| {
                let row_id = row.get();
                if table.try_lock(row_id) {
                    taken.push(row_id.tid);
                    add_row(&mut work, row);
                }
                if taken.len() < most_rows && work.size() < most_ids {
                    Continue(())
                } else {
                    Break(())
                }
            });
        });
        if taken.is_empty() { 0 } else { DELETE.run(Latest, &[&taken]) as usize }
    };
    if adoption != Adoption::Due {
        take(floor, Time::NEVER, most_rows);
    } else {
        let mut taken = take(floor.max(now - RECENT.1), now, RECENT.0);
        taken += take(floor, now, most_rows - taken);
        if taken == 0 {
            take(floor.max(now + LONGEST_PAUSE), Time::NEVER, most_rows);
        }
    }
    work
}

fn is_due(time: Time, now: Time) -> bool {
    time <= now || (time.is_finite() && time > now + LONGEST_PAUSE)
}

fn add_row(work: &mut Unsettled, row: &Row) {
    let task: Text = row.get();
    let (queue, key) =
        (row.get::<Option<Text>>().map(|name| queue::named(&name)), row.get::<Option<Text>>());
    let ids = read_ids(row);
    match (&*task, queue, key) {
        (b"group", Some(queue), Some(key)) => work.group(&queue, &key).add(&as_news(&ids)),
        (b"key", Some(queue), Some(key)) => _ = work.keys.insert((queue, key)),
        (b"regrouped", Some(queue), after) => work.regroup(queue, after.unwrap_or_default()),
        (b"signalled", ..) => add_runs(&mut work.signalled, &ids),
        _ => add_steps(work, &task, &ids),
    }
    // In a row of 0.1.0, which has no time, this task includes the next.
    if &*task == b"dropped" && row.get::<Time>() == Time::DAWN {
        add_steps(work, b"unlinked", &ids);
    }
}

/// `ids` are pairs of first and last, or else one step that was begun.
fn add_steps(work: &mut Unsettled, name: &[u8], ids: &[i64]) {
    let known = Task::ALL.into_iter().find(|&task| NAMES[task as usize].as_bytes() == name);
    let task =
        known.unwrap_or_else(|| Error::version_mismatch("A leftover has an unknown task.").raise());
    match *ids {
        [first, last, after] => _ = work.resumed.insert(Step { task, first, last, after }),
        _ => add_runs(work.jobs(task), ids),
    }
}

fn add_runs(set: &mut IdSet, ids: &[i64]) {
    ids.chunks_exact(2).for_each(|run| set.add_run(run[0], run[1]));
}

fn read_ids(row: &Row) -> Vec<i64> {
    row.get::<Option<Array<i64>>>().iter().flat_map(Array::elements).flatten().collect()
}

/// A row of 0.1.0 does not say which jobs the group's floors lack.
fn as_news(ids: &[i64]) -> GroupNews {
    let [a, b, c, d, e, f] = *ids else { return GroupNews::vague(GroupFloor::UNKNOWN) };
    let (holding, waiting, by_urgency) = (between(a, b), between(c, d), between(e, f));
    GroupNews::vague(GroupFloor { holding, waiting, by_urgency, ..GroupFloor::default() })
}

fn bounds<const N: usize>(spans: Spans<i64, N>) -> [i64; 2] {
    spans.iter().reduce(Span::union).map_or([1, 0], |span| [span.first, span.last])
}

fn between<const N: usize>(first: i64, last: i64) -> Spans<i64, N> {
    let mut spans = Spans::NONE;
    (first <= last).then(|| spans.add(Span { first, last }));
    spans
}

/// Has this transaction's commit settle leftovers, and returns about how many.
pub fn adopt_at_commit(adoption: Adoption) -> usize {
    let most = if adoption == Adoption::All { i64::MAX } else { BATCH as i64 };
    let count =
        floor().map_or(0, |floor| COUNT.one(Latest, &[&floor, &most], |row| row.get::<i64>()));
    if count > 0 {
        txn::with(|txn| txn.work().adopts = txn.work().adopts.max(Some(adoption)));
    }
    count as usize
}

/// For the worker: raises the floor, and has the commit settle a batch if any is due. Returns how
/// many that is, and when to come again.
pub fn adopt_if_due() -> (usize, Time) {
    let old = with_floor(LeftoverFloor::begin_raising).unwrap_or(Time::DAWN);
    if old == Time::NEVER {
        return (0, Time::NEVER);
    }
    let first = FIRST.first(Dirty, &[&old], |row| row.get()).unwrap_or(Time::NEVER);
    with_floor(|floor| floor.raise(first));
    // The first may be a prepared transaction's, which can stay for long.
    let committed = FIRST.first(Latest, &[&first], |row| row.get()).unwrap_or(Time::NEVER);
    if is_due(committed, clock::now()) {
        (adopt_at_commit(Adoption::Due), Time::DAWN)
    } else {
        (0, committed)
    }
}

fn with_floor<T>(work: impl FnOnce(&mut LeftoverFloor) -> T) -> Option<T> {
    shared::with_database(|database| work(&mut database.leftovers))
}

/// No leftover is due before this. `None` if there is none, which is cheap to find out.
fn floor() -> Option<Time> {
    let floor = shared::glance().map_or(Time::DAWN, |glance| glance.leftover_floor);
    let is_none =
        floor == Time::NEVER || (floor == Time::DAWN && Table::Leftover.relation().has_no_pages());
    (!is_none).then_some(floor)
}

pub fn has_dependencies() -> bool {
    ANY_DEPENDENCY.run(Latest, &[]) > 0
}

/// The dropped jobs whose dependents are still to be cancelled.
pub fn dropped() -> Unsettled {
    let mut work = Unsettled::default();
    floor().inspect(|floor| {
        DROPPED.each(Latest, &[floor], |row| add_steps(&mut work, b"dropped", &read_ids(row)));
    });
    work
}

/// The jobs whose signals are still to be settled.
pub fn signalled() -> IdSet {
    let mut ids = IdSet::NONE;
    floor().inspect(|floor| {
        SIGNALLED.each(Latest, &[floor], |row| add_runs(&mut ids, &read_ids(row)));
    });
    ids
}

pub fn groups_of(queue: &QueueKey, most: usize) -> Vec<Text> {
    let Some(floor) = floor() else { return Vec::new() };
    GROUPS_OF_QUEUE.all(Latest, &[&queue.name, &floor, &(most as i64)], |row| row.get())
}

pub fn has_group(queue: &QueueKey, key: &Text) -> bool {
    floor().is_some_and(|floor| OF_GROUP.run(Latest, &[&queue.name, key, &floor]) > 0)
}

/// Adds what the transactions which left the group over have not told shared memory.
/// Call it under the group's lock, since one of them may have committed only just now.
pub fn add_group(queue: &QueueKey, key: &Text, news: &mut GroupNews) {
    let Some(floor) = floor() else { return };
    OF_GROUP.each(Latest, &[&queue.name, key, &floor], |row| news.add(&as_news(&read_ids(row))));
}
