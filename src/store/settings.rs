//! Each queue's settings, cached in the connection until any of them change.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::tables;
use crate::pg::catalog;
use crate::pg::row::Row;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Interval;
use crate::token_bucket::Rate;

const MOST_CACHED: usize = 4096;
const MOST_KEEPERS: usize = 32;

statements! {
    OF_QUEUE = "
        SELECT lease, max_attempts, backoff, max_backoff, buckets, keep_done, keep_results,
               keep_dead, dedupe_for, concurrency, worker_concurrency, first_slot,
               group_concurrency, group_order = 'strict', rate_limit, rate_period, paused
        FROM queue_ext.setting WHERE queue IN ($1, '') ORDER BY queue DESC LIMIT 1";
    KEEPERS: whole_table = "
        SELECT queue FROM queue_ext.setting WHERE keep_done > '0' OR dedupe_for > '0'";
}

pub struct Settings {
    pub lease: Interval,
    pub max_attempts: i32,
    pub backoff: Duration,
    pub max_backoff: Duration,
    buckets: i32,
    pub keep_done: Duration,
    pub keep_results: Duration,
    pub keep_dead: Option<Duration>,
    pub dedupe_for: Duration,
    pub concurrency: Option<usize>,
    pub worker_concurrency: Option<usize>,
    /// Set while either concurrency is, to a new number each time that begins.
    pub first_slot: Option<i64>,
    pub group_concurrency: usize,
    pub strict_groups: bool,
    pub rate: Option<Rate>,
    pub paused: bool,
}

impl Settings {
    fn read(row: &Row) -> Self {
        let duration = || row.get::<Interval>().duration();
        let limit = |value: i32| value.unsigned_abs() as usize;
        Self {
            lease: row.get(),
            max_attempts: row.get(),
            backoff: duration(),
            max_backoff: duration(),
            buckets: row.get(),
            keep_done: duration(),
            keep_results: duration(),
            keep_dead: row.get::<Option<Interval>>().map(Interval::duration),
            dedupe_for: duration(),
            concurrency: row.get::<Option<i32>>().map(limit),
            worker_concurrency: row.get::<Option<i32>>().map(limit),
            first_slot: row.get(),
            group_concurrency: limit(row.get()),
            strict_groups: row.get(),
            rate: row
                .get::<Option<i32>>()
                .zip(Some(duration()))
                .map(|(limit, period)| Rate { limit, period }),
            paused: row.get(),
        }
    }

    pub fn buckets(&self) -> i32 {
        self.buckets
    }

    pub fn bucket_of(&self, id: i64) -> i16 {
        (id % i64::from(self.buckets)) as i16
    }

    pub fn is_limited(&self) -> bool {
        self.first_slot.is_some() || self.rate.is_some()
    }

    /// Whether a job that is acked without a result may have to be kept.
    pub fn is_keeper(&self) -> bool {
        !(self.keep_done.is_zero() && self.dedupe_for.is_zero())
    }
}

#[derive(Default)]
struct Cache {
    as_of: u64,
    queues: BTreeMap<QueueKey, Rc<Settings>>,
    keepers: Option<Rc<Vec<Text>>>,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
    static CHANGED_HERE: Cell<bool> = const { Cell::new(false) };
}

/// The entry as of every commit so far. What changes during `load` empties the cache at its next use.
fn cached<T: Clone>(
    get: impl Fn(&Cache) -> Option<T>,
    load: impl Fn() -> T,
    put: impl Fn(&mut Cache, T),
) -> T {
    catalog::catch_up();
    tables::get();
    let as_of = tables::changes();
    let known = CACHE.with_borrow_mut(|cache| {
        if cache.as_of != as_of || cache.queues.len() > MOST_CACHED {
            *cache = Cache { as_of, ..Cache::default() };
        }
        get(cache)
    });
    known.unwrap_or_else(|| {
        let loaded = load();
        CACHE.with_borrow_mut(|cache| put(cache, loaded.clone()));
        loaded
    })
}

pub fn of(queue: &QueueKey) -> Rc<Settings> {
    cached(
        |cache| cache.queues.get(queue).cloned(),
        || Rc::new(OF_QUEUE.one(Latest, &[&queue.name], Settings::read)),
        |cache, settings| drop(cache.queues.insert(queue.clone(), settings)),
    )
}

/// The queues for which [`Settings::is_keeper`] holds, unless they are too many to pass to each ack.
pub fn keepers() -> Option<Rc<Vec<Text>>> {
    let keepers = cached(
        |cache| cache.keepers.clone(),
        || Rc::new(KEEPERS.all(Latest, &[], |row| row.get())),
        |cache, keepers| cache.keepers = Some(keepers),
    );
    (keepers.len() <= MOST_KEEPERS).then_some(keepers)
}

pub fn announce_change() {
    CHANGED_HERE.set(true);
    tables::get().setting.announce_change();
}

/// Whether this transaction may see settings that others do not yet.
pub fn changed_here() -> bool {
    CHANGED_HERE.get()
}

pub fn on_end() {
    CHANGED_HERE.set(false);
}
