//! A failed attempt: the job is retried after a backoff, or is dead.

use super::finish::{self, Ending};
use super::job::{self, Failure};
use super::settle::todo;
use super::{lock, settings};
use crate::backoff;
use crate::pg::{self, clock};
use crate::receipt::Receipt;
use crate::shared::news;
use crate::text::Text;
use crate::time::Interval;

pub enum Retry {
    AfterBackoff,
    After(Interval),
    Never,
}

/// Returns `'retry'`, `'dead'` or `'stale'`.
pub fn fail(receipt: Receipt, error: Option<Text>, retry: Retry) -> &'static str {
    let Some(job) = lock::by_receipt(receipt) else {
        return "stale";
    };
    let (now, settings) = (clock::now(), settings::of(&job.queue));
    let failure = Failure { at: now, error };
    let run_at = match retry {
        Retry::After(delay) if !job.is_out_of_attempts() => clock::after(now, delay),
        Retry::AfterBackoff if !job.is_out_of_attempts() => {
            now + backoff::delay(settings.backoff, settings.max_backoff, job.attempt, pg::random())
        }
        _ => {
            finish::finish(&[job], &Ending::Dead(failure));
            return "dead";
        }
    };
    job::replace(&job, job.queued(run_at), Some(failure));
    todo::touch_group(&job);
    // Without a lease, this attempt was counted when that ended.
    news::count(&job.queue, |counts| counts.retried += i64::from(job.has_lease()));
    "retry"
}
