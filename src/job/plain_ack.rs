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
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::txn;

const DONE: Change = Change::Done { result: None };

/// What a caller names a job by: its receipt, or only its id.
pub trait Name: Ord + Sized {
    fn id(&self) -> i64;
    /// Whether one of the sorted `names` lets the caller finish the job.
    fn any_holds(names: &[Self], job: &Job) -> bool;
}

impl Name for Receipt {
    fn id(&self) -> i64 {
        self.id
    }

    fn any_holds(receipts: &[Self], job: &Job) -> bool {
        job.receipt().is_some_and(|it| receipts.binary_search(&it).is_ok())
    }
}

impl Name for i64 {
    fn id(&self) -> i64 {
        *self
    }

    fn any_holds(ids: &[Self], job: &Job) -> bool {
        !job.shelf.is_finished() && ids.binary_search(&job.id).is_ok()
    }
}

/// Acks the jobs that are `allowed` and that the sorted `names` hold, and tells `acked` of each. Returns the
/// names that it has left to the general path, or `None` if the table is not as it was installed. If it
/// acks none and leaves none, it leaves no lock behind either.
///
/// It stops at the first job that is to be kept, concerns other rows or would make it wait. So all jobs are
/// still locked in id order, which keeps two batches from deadlocking.
pub fn try_ack<N: Name>(
    names: &[N],
    allowed: impl Fn(&Job) -> bool,
    mut acked: impl FnMut(i64),
) -> Option<&[N]> {
    if names.is_empty() {
        return Some(names);
    }
    OpenTable::with(Table::Job, |table| {
        let mut acks = Acks { direct: table.direct()?, now: clock::now(), settings: None };
        let mut try_one =
            |job: &Job, tuple: &Tuple| acks.try_one(job, tuple).then(|| acked(job.id)).is_some();
        let (mut rest, mut has_stopped) = (names, false);
        table.try_guesses(names.iter().map_while(|name| places::guess(name.id())), |tuple| {
            let job = tuple.read(&BY_ID.columns, Job::read);
            let holds = N::any_holds(&rest[..1], &job) && allowed(&job);
            let is_done = holds && try_one(&job, tuple);
            (rest, has_stopped) = (&rest[usize::from(is_done)..], holds && !is_done);
            is_done
        });
        if rest.is_empty() || has_stopped {
            return Some(rest);
        }

        let ids = among(rest.iter().map(N::id).collect());
        let flow = table.look_up(&BY_ID, Latest, (&[], ids), |tuple| {
            let job = tuple.read(&BY_ID.columns, Job::read);
            let holds = allowed(&job) && N::any_holds(rest, &job);
            if !holds || try_one(&job, tuple) { Continue(()) } else { Break(job.id) }
        });
        let dealt_with = match flow {
            None => 0,
            Some(Break(id)) => rest.partition_point(|name| name.id() < id),
            Some(Continue(())) => rest.len(),
        };
        Some(&rest[dealt_with..])
    })
}

struct Acks<'a> {
    direct: Direct<'a>,
    now: Time,
    /// Those of the last job's queue.
    settings: Option<(QueueKey, Rc<Settings>)>,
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
        true
    }
}
