//! The reply that a job with `reply_to` sends when it finishes.

use super::change::Change;
use super::insert::{self, NewJob};
use super::queue;
use super::row::Job;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::time::Time;

statements! {
    /// Reads the row as it is before the change, whose result is `$3`. If the change is a failure,
    /// `$4`, its error is `$5`; a job that is cancelled reports the error that it had last.
    PAYLOAD = "
        SELECT jsonb_build_object(
            'id', id, 'queue', queue, 'payload', payload, 'state', $2, 'success', $2 = 'done',
            'result', $3,
            'error', CASE WHEN $4 THEN to_jsonb($5) WHEN $2 <> 'done' THEN errors -> -1 -> 'error' END),
            headers
        FROM queue_ext.job WHERE ctid = $1";
}

pub(super) fn push_if_due(job: &Job, change: &Change, now: Time) {
    let (Some(queue), Some(state)) = (&job.reply_to, change.ending()) else {
        return;
    };
    let failure = change.failure();
    let error = failure.and_then(|failure| failure.error.clone());
    PAYLOAD.each(
        Latest,
        &[&job.row_id.tid, &state.name(), &change.result(), &failure.is_some(), &error],
        |row| {
            let (payload, headers) = (row.get(), row.get());
            let reply = NewJob { headers, ..NewJob::plain(queue::named(queue), 0, now) };
            insert::one(&reply, insert::next_id(), payload, &[]);
        },
    );
}
