//! Each queue's settings, cached in the connection until any of them change.
//!
//! A setting is declared here for Rust. In SQL it is a column of the table `setting` and of the view
//! `queue_settings`, and an argument of `queue_configure`; `pg_test/contract/test_declarations.py`
//! takes each setting through all of them.

use crate::pg::lock::{Kind, Lock, Mode};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::queue::PerQueue;
use crate::pg::catalog;
use crate::pg::extension::{self, Table};
use crate::pg::record::record;
use crate::pg::row::{FromRow, Row};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Interval;
use crate::txn;

/// Which values `queue_configure` takes for a setting.
#[derive(Clone, Copy)]
pub enum Accepts {
    AnyDuration,
    PositiveDuration,
    Positive,
    PositiveUpTo(usize),
    OneOf(&'static [&'static str]),
}

macro_rules! settings {
    ($($name:ident: $type:ty = $accepts:expr,)*) => {
        record! {
            pub struct Settings {
                $(pub $name: $type,)*
                pub paused: bool,
                /// Set while either concurrency is, to a new number each time that begins.
                pub first_slot: Option<i64>,
                /// The transaction that last changed any of them.
                pub written_by: i64,
            }
        }

        /// What `queue_configure` sets, in the order of its arguments.
        pub const CONFIGURABLE: &[(&str, Accepts)] = &[$((stringify!($name), $accepts)),*];
    };
}

settings! {
    lease: Interval = Accepts::PositiveDuration,
    max_attempts: i32 = Accepts::Positive,
    backoff: Duration = Accepts::AnyDuration,
    max_backoff: Duration = Accepts::AnyDuration,
    buckets: i32 = Accepts::PositiveUpTo(256),
    keep_done: Duration = Accepts::AnyDuration,
    keep_results: Duration = Accepts::AnyDuration,
    keep_dead: Option<Duration> = Accepts::AnyDuration,
    dedupe_for: Duration = Accepts::AnyDuration,
    concurrency: Option<usize> = Accepts::Positive,
    worker_concurrency: Option<usize> = Accepts::Positive,
    group_concurrency: usize = Accepts::Positive,
    group_order: GroupOrder = Accepts::OneOf(&["strict", "loose"]),
    rate_limit: Option<i32> = Accepts::Positive,
    rate_period: Duration = Accepts::PositiveDuration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GroupOrder {
    Strict,
    Loose,
}

impl FromRow<'_> for GroupOrder {
    fn from_row(row: &Row) -> Self {
        if &*row.get::<Text>() == b"strict" { Self::Strict } else { Self::Loose }
    }
}

impl Settings {
    pub fn bucket_of(&self, id: i64) -> i16 {
        (id % i64::from(self.buckets)) as i16
    }

    pub fn is_limited(&self) -> bool {
        self.first_slot.is_some() || self.rate_limit.is_some()
    }

    /// Whether a job that is acked without a result may have to stay in the table.
    pub fn keeps_done_jobs(&self) -> bool {
        !(self.keep_done.is_zero() && self.dedupe_for.is_zero())
    }
}

statements! {
    /// The row of the empty name holds the defaults.
    OF_QUEUE = "SELECT", Settings::columns(),
        "FROM queue_ext.setting_or_default WHERE queue IN ($1, '') ORDER BY queue DESC LIMIT 1";
    KEEPING_DONE_JOBS = "
        SELECT queue FROM queue_ext.setting WHERE keep_done > '0' OR dedupe_for > '0' LIMIT $1 + 1";
}

/// A plain ack is given the queues that keep done jobs. With more, the general path is cheaper.
pub const MOST_KEEPING_QUEUES: usize = 32;

struct Cache {
    generation: u64,
    settings: PerQueue<Rc<Settings>>,
    keeping_done_jobs: Option<Rc<Vec<Text>>>,
}

impl Cache {
    const fn new(generation: u64) -> Self {
        Self { generation, settings: PerQueue::new(), keeping_done_jobs: None }
    }
}

thread_local! {
    static CACHE: RefCell<Cache> = const { RefCell::new(Cache::new(0)) };
}

/// The entry as of every commit so far. A change during `load` empties the cache at its next use.
fn cached<T: Clone>(
    get: impl Fn(&Cache) -> Option<T>,
    load: impl Fn() -> T,
    put: impl Fn(&mut Cache, T),
) -> T {
    catalog::accept_invalidations();
    let generation = extension::get().generation;
    let known = CACHE.with_borrow_mut(|cache| {
        if cache.generation != generation {
            *cache = Cache::new(generation);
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
        |cache| cache.settings.get(queue).cloned(),
        || {
            let lock = Lock::new(Kind::Settings, lock_of(queue).into(), Mode::Shared);
            lock.acquire();
            let settings = OF_QUEUE.one(Latest, &[&queue.name], Settings::read);
            lock.release();
            Rc::new(settings)
        },
        |cache, settings| cache.settings.put(queue, settings),
    )
}

/// Queues share a few locks on their settings, so that a commit which sets many limits takes few.
pub fn lock_of(queue: &QueueKey) -> u8 {
    (queue.hash() % 64) as u8
}

/// For the last moment of a commit that sets concurrency limits. Nobody can read them until every
/// connection has heard of the change, so no claim that takes no slot follows one that counts them.
pub fn hold_back_until_commit(locks: &BTreeSet<u8>) {
    locks.iter().for_each(|&it| Lock::new(Kind::Settings, it.into(), Mode::Exclusive).acquire());
}

/// The names of the queues for which [`Settings::keeps_done_jobs`] holds: all, or one more than
/// [`MOST_KEEPING_QUEUES`].
pub fn queues_keeping_done_jobs() -> Rc<Vec<Text>> {
    cached(
        |cache| cache.keeping_done_jobs.clone(),
        || {
            Rc::new(
                KEEPING_DONE_JOBS.all(Latest, &[&(MOST_KEEPING_QUEUES as i64)], |row| row.get()),
            )
        },
        |cache, queues| cache.keeping_done_jobs = Some(queues),
    )
}

/// Empties this connection's cache at its next command, and the others' at the commit.
pub fn announce_change() {
    txn::with(|txn| txn.note_uncommitted().changed_settings = true);
    Table::Setting.relation().announce_change();
}
