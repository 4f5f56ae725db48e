//! Ending jobs as done, dead or cancelled, with all that follows from it.

use super::job::{self, Failure, Job, Shelf, columns};
use super::push::{self, NewJob, OnDuplicate};
use super::settle::todo;
use super::{remove, settings, tables};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::Json;
use crate::shared::news;

statements! {
    FINISH = "
        UPDATE queue_ext.job
        SET shelf = CASE WHEN dedupe_key IS NULL THEN $2 ELSE $3 END, due_at = $4, result = $5,
            lease_until = NULL, token = NULL, worker = NULL, turn = NULL,
            errors = CASE WHEN $6 IS NULL THEN errors
                          ELSE queue_ext.add_error(errors, attempt, worker, $6, $7) END
        WHERE ctid = ANY ($1)
        RETURNING", columns!();
    REPLY = "
        SELECT jsonb_build_object(
            'id', id, 'queue', queue, 'payload', payload, 'state', $2, 'success', $2 = 'done',
            'result', result, 'error', CASE WHEN $2 <> 'done' THEN errors -> -1 -> 'error' END)
        FROM queue_ext.job WHERE ctid = $1";
}

pub enum Ending<'a> {
    Done(Option<Json<'a>>),
    Dead(Failure),
    Cancelled,
}

impl Ending<'_> {
    fn shelf(&self, keyed: bool) -> Shelf {
        match self {
            Self::Done(result) => Shelf::Done { result: result.is_some(), keyed },
            Self::Dead(_) => Shelf::Dead,
            Self::Cancelled => Shelf::Cancelled,
        }
    }

    /// A done job that is not to be kept goes at once. The others are left to retention.
    fn removes(&self, job: &Job) -> bool {
        let shelf = self.shelf(job.dedupe_key.is_some());
        shelf.is_done()
            && shelf.retention(&settings::of(&job.queue)).is_some_and(|keep| keep.is_zero())
    }
}

/// The jobs are locked and unfinished.
pub fn finish(jobs: &[Job], ending: &Ending) {
    jobs.iter().for_each(|job| note_ended(job, ending));
    let (mut unwanted, to_store): (Vec<Job>, Vec<Job>) =
        jobs.iter().cloned().partition(|job| job.reply_to.is_none() && ending.removes(job));

    let now = clock::now();
    let (result, failed_at, error) = match ending {
        Ending::Done(result) => (*result, None, None),
        Ending::Dead(failure) => (None, Some(failure.at), failure.error.clone()),
        Ending::Cancelled => (None, None, None),
    };
    let stored = if to_store.is_empty() {
        Vec::new()
    } else {
        let [plain, keyed] = [false, true].map(|keyed| ending.shelf(keyed).letter());
        FINISH.all(
            Latest,
            &[&job::tids(&to_store), &plain, &keyed, &now, &result, &failed_at, &error],
            Job::read,
        )
    };

    for job in stored {
        if let Some(queue) = &job.reply_to {
            let reply = NewJob::plain(tables::queue(queue.clone()), 0, now);
            REPLY.each(Latest, &[&job.tid, &job.state(now)], |row| {
                _ = push::one(&reply, row.get(), OnDuplicate::Keep)
            });
        }
        if ending.removes(&job) {
            unwanted.push(job);
        } else if let Some(keep) = job.shelf.retention(&settings::of(&job.queue)) {
            news::call_worker(now + keep);
        }
    }
    remove::delete_rows(&unwanted);
}

/// Tells those who wait for this job: its limit, its group, its dependents and `queue_result`.
pub fn note_ended(job: &Job, ending: &Ending) {
    job.note_lease_over();
    todo::touch_group(job);
    news::finished(job.id);
    match ending {
        Ending::Done(_) => {
            news::count(&job.queue, |counts| counts.done += 1);
            todo::note(|todo| todo.done.add(job.id));
        }
        Ending::Dead(_) => news::count(&job.queue, |counts| counts.dead += 1),
        Ending::Cancelled => todo::note(|todo| todo.dropped.add(job.id)),
    }
}
