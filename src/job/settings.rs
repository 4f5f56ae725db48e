//! Each queue's settings, cached in the connection until any of them change.
//!
//! A setting is declared here for Rust. In SQL it is a column of the table `setting` and of the view
//! `queue_settings`, and an argument of `queue_configure`; `pg_test/contract/test_declarations.py`
//! takes each setting through all of them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use super::queue::PerQueue;
use crate::pg::catalog;
use crate::pg::extension::{self, Table};
use crate::pg::lock::{Kind, Lock, Mode};
use crate::pg::record::record;
use crate::pg::row::{FromRow, Row};
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Interval;
use crate::txn;

/// Which values a setting takes.
#[derive(Clone, Copy)]
pub enum Accepts {
    AnyDuration,
    PositiveDuration,
    Positive,
    PositiveUpTo(usize),
    OneOf(&'static [&'static str]),
    Boolean,
}

macro_rules! settings {
    ($($name:ident: $type:ty = $accepts:expr,)*) => {
        record! {
            pub struct Settings {
                $(pub $name: $type,)*
                pub paused: bool,
                /// Set while either concurrency is, to a new number each time that begins.
                pub first_slot: Option<i64>,
                /// Whether the table `group_setting` has ever had a row for the queue, and for its key `''`.
                pub has_group_settings: bool,
                pub has_group_defaults: bool,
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
    group_order: GroupOrder = Accepts::OneOf(&["strict", "loose", "priority"]),
    rate_limit: Option<i32> = Accepts::Positive,
    rate_period: Duration = Accepts::PositiveDuration,
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub enum GroupOrder {
    Strict,
    Loose,
    Priority,
}

impl FromRow<'_> for GroupOrder {
    fn from_row(row: &Row) -> Self {
        match &*row.get::<Text>() {
            b"strict" => Self::Strict,
            b"priority" => Self::Priority,
            _ => Self::Loose,
        }
    }
}

impl Settings {
    pub fn bucket_of(&self, id: i64) -> i16 {
        (id % i64::from(self.buckets)) as i16
    }

    pub fn is_limited(&self) -> bool {
        self.first_slot.is_some() || self.rate_limit.is_some()
    }
}

statements! {
    /// The row of the empty name holds the defaults.
    OF_QUEUE = "SELECT", Settings::columns(),
        "FROM queue_ext.setting_or_default WHERE queue IN ($1, '') ORDER BY queue DESC LIMIT 1";
}

thread_local! {
    /// With the generation of the settings that it is for.
    static CACHE: RefCell<(u64, PerQueue<Rc<Settings>>)> = const { RefCell::new((0, PerQueue::new())) };
}

/// As of every commit so far. A change while they are read empties the cache at its next use.
pub fn of(queue: &QueueKey) -> Rc<Settings> {
    catalog::accept_invalidations();
    let generation = extension::get().generation;
    let known = CACHE.with_borrow_mut(|cache| {
        if cache.0 != generation {
            *cache = (generation, PerQueue::new());
        }
        cache.1.get(queue).cloned()
    });
    known.unwrap_or_else(|| {
        let lock = Lock::new(Kind::Settings, lock_of(queue).into(), Mode::Shared);
        lock.acquire();
        let settings = Rc::new(OF_QUEUE.one(Latest, &[&queue.name], Settings::read));
        lock.release();
        CACHE.with_borrow_mut(|cache| cache.1.put(queue, settings.clone()));
        settings
    })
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

/// Empties this connection's cache at its next command, and the others' at the commit.
pub fn announce_change() {
    txn::with(|txn| txn.note_uncommitted().changed_settings = true);
    Table::Setting.relation().announce_change();
}
