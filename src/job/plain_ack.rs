//! The ack of jobs that leave nothing behind. It finds each where this connection's claim left it, or
//! else by its id, and deletes it at once, with no statement and no lock taken first.

use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;

use super::change::Change;
use super::receipt::Receipt;
use super::row::{BY_ID, Job};
use super::settings::{self, Settings};
use super::{effects, places};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::spi::Snapshot::Latest;
use crate::pg::table::{Direct, OpenTable, Tuple, among};
use crate::scope::Scope;
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::txn;

const DONE: Change = Change::Done { result: None };

/// Returns how many of the sorted `receipts` held, and those that it has left to the general path.
/// `None` if the table is not as it was installed. If all are stale, it leaves no lock behind.
///
/// It stops at the first job that is to be kept, concerns other rows or would make it wait. So all jobs are
/// still locked in id order, which keeps two batches from deadlocking.
pub fn try_ack<'a>(receipts: &'a [Receipt], scope: &Scope) -> Option<(usize, &'a [Receipt])> {
    if receipts.is_empty() {
        return Some((0, receipts));
    }
    OpenTable::with(Table::Job, |table| {
        let mut acks =
            Acks { direct: table.direct()?, now: clock::now(), settings: None, count: 0 };
        let guesses = receipts.iter().map_while(|receipt| places::guess(receipt.id));
        table.try_guesses(guesses, |tuple| {
            let job = tuple.read(&BY_ID.columns, Job::read);
            job.receipt() == Some(receipts[acks.count])
                && job.is_in(scope)
                && acks.try_one(&job, tuple)
        });

        let rest = &receipts[acks.count..];
        if rest.is_empty() {
            return Some((acks.count, rest));
        }
        let ids = among(rest.iter().map(|receipt| receipt.id).collect());
        let flow = table.look_up(&BY_ID, Latest, (&[], ids), |tuple| {
            let job = tuple.read(&BY_ID.columns, Job::read);
            let holds = job.is_held_by_any(rest, scope);
            if !holds || acks.try_one(&job, tuple) { Continue(()) } else { Break(job.id) }
        });
        let dealt_with = match flow {
            None => 0,
            Some(Break(id)) => rest.partition_point(|receipt| receipt.id < id),
            Some(Continue(())) => rest.len(),
        };
        Some((acks.count, &rest[dealt_with..]))
    })
}

struct Acks<'a> {
    direct: Direct<'a>,
    now: Time,
    /// Those of the last job's queue.
    settings: Option<(QueueKey, Rc<Settings>)>,
    count: usize,
}

impl Acks<'_> {
    /// False if the job is for the general path.
    fn try_one(&mut self, job: &Job, tuple: &Tuple) -> bool {
        self.settings.take_if(|(queue, _)| *queue != job.queue);
        let (_, settings) =
            self.settings.get_or_insert_with(|| (job.queue.clone(), settings::of(&job.queue)));
        let concerns_other_rows =
            job.reply_to.is_some() || job.has_checkpoints() || job.is_tolerant();
        if concerns_other_rows || DONE.apply(job, settings, self.now).is_some() {
            return false;
        }
        txn::with(|txn| effects::of_lock(txn, job));
        if !self.direct.try_delete(tuple) {
            return false;
        }
        txn::with(|txn| effects::of_change(txn, job, &DONE, None, self.now));
        self.count += 1;
        true
    }
}
