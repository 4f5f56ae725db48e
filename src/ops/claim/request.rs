//! What a claim asks for, and what it gets.

use std::time::Duration;

use super::candidate::Candidate;
use crate::job::receipt::Receipt;
use crate::pg::varlena::{Json, LazyText};
use crate::pg::xact;
use crate::scope::Scope;
use crate::shared;
use crate::shared::lane::Key;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::{Interval, Time};

/// Says of a job that a claim is about to lock whether to take it.
pub type Filter<'a> = &'a dyn Fn(Key, &Candidate) -> bool;

pub struct Request<'a> {
    pub worker: Text,
    pub n: usize,
    pub queues: Vec<QueueKey>,
    /// All the queues that the caller may work on.
    pub scope: Scope,
    pub lease: Option<Interval>,
    /// Whether the caller will go on waiting if it gets nothing, and so wants to hold no lock.
    pub will_wait: bool,
    /// Whether the client has said BEGIN, and so may keep its locks for long.
    pub may_stay_open: bool,
    /// Whether to settle first what this transaction has done to groups and dependencies.
    pub sees_own_work: bool,
    pub filter: Option<Filter<'a>>,
}

impl Request<'_> {
    pub fn new(worker: Text, n: usize, queue: QueueKey, scope: &Scope) -> Self {
        Self {
            worker,
            n,
            queues: vec![queue],
            scope: scope.clone(),
            lease: None,
            will_wait: false,
            may_stay_open: xact::is_in_a_block(),
            sees_own_work: false,
            filter: None,
        }
    }

    /// For how long to pass over a lapsed job that may not run again at once. Writing that would end a
    /// wait early, so a waiting claim gives the background worker the chance first.
    pub(super) fn grace(&self) -> Duration {
        if self.will_wait && shared::exists() { Duration::from_secs(1) } else { Duration::ZERO }
    }
}

pub struct Claimed<'a> {
    pub receipt: Receipt,
    pub payload: Json<'a>,
    pub stands_for_null: bool,
    pub attempt: i32,
    pub max_attempts: i32,
    pub queue: &'a QueueKey,
    pub priority: i16,
    pub group_key: Option<LazyText<'a>>,
    pub pushed_at: Time,
    pub started_at: Time,
    pub lease_until: Time,
    pub headers: Option<Json<'a>>,
    /// Whether it is marked so.
    pub has_checkpoints: bool,
}
