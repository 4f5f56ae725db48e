//! Schedules that cannot tick: setting them aside, trying them again, and reporting them.
//!
//! Such a schedule keeps its `next_run_at`, so the tick that it owes is pushed when it recovers.
//! It is in an index of its own meanwhile, so that no number of them holds up the others.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::due::Due;
use crate::error::Error;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::{clock, xact};
use crate::scope::{Scope, in_scope};
use crate::text::{Text, in_ascii, quoted};
use crate::time::Time;
use crate::worker::budget::{Budget, Progress};

statements! {
    SET_ASIDE = "UPDATE queue_ext.schedule SET failed_at = $2, failure = $3 WHERE ctid = $1";
    RECOVER = "UPDATE queue_ext.schedule SET failed_at = NULL, failure = NULL WHERE name = $1";
    /// A failure lies in the future if the wall clock has stepped back since.
    LONGEST_UNTRIED_FIRST = "SELECT", Due::columns_and_schedule(), "
        FROM queue_ext.schedule
        WHERE failed_at IS NOT NULL AND (failed_at BETWEEN $1 AND $2) IS FALSE AND next_run_at <= $3
        ORDER BY failed_at";
    FAILURES = "
        SELECT name, failure FROM queue_ext.schedule WHERE failed_at IS NOT NULL AND", in_scope("queue", 2), "
        ORDER BY failed_at LIMIT $1";
}

/// The worker calls no visit for a retry: it makes one at each visit, but no sooner than this.
const RETRY_AFTER: Duration = Duration::from_secs(3);
const RETRIES_IN_A_BATCH: usize = 100;

/// Runs the tick of a locked schedule in a savepoint, and sets the schedule aside if it fails.
pub(super) fn unless_it_ticks(
    due: &Due,
    tick: impl FnOnce() -> Progress,
) -> Result<Progress, Error> {
    const LONGEST: usize = 200;
    xact::catching(Error::is_the_rows_fault, tick).inspect_err(|error| {
        let failure = in_ascii(error.message.as_bytes(), LONGEST);
        SET_ASIDE.run(Latest, &[&due.row_id.tid, &clock::now(), &failure]);
    })
}

pub(super) fn retry_some(budget: Budget, now: Time) -> Progress {
    let budget = Budget { rows: budget.rows.min(RETRIES_IN_A_BATCH), ..budget };
    retry(budget, RETRY_AFTER, now)
}

pub(super) fn retry_all(now: Time) -> Progress {
    retry(Budget::UNLIMITED, Duration::ZERO, now)
}

/// A schedule that fails again goes to the end of the line, and is not logged again.
fn retry(budget: Budget, pause: Duration, now: Time) -> Progress {
    let (mut progress, mut rows, mut recovered) = (Progress::NOTHING, 0, 0);
    let started = clock::now();
    LONGEST_UNTRIED_FIRST.scan(Latest, &[&(started - pause), &started, &now], |row| {
        if budget.is_spent(rows) {
            // What has mended these may have mended the rest.
            progress.next = if recovered > 0 { Time::DAWN } else { progress.next };
            return Break(());
        }
        rows += 1;
        let due = Due::read(row);
        if due.try_lock()
            && let Ok(ticked) = unless_it_ticks(&due, || due.tick(row, now))
        {
            recovered += RECOVER.run(Latest, &[&due.name]);
            progress = progress.and(ticked);
        }
        Continue(())
    });
    progress
}

/// The schedules that one batch has newly set aside, which share one line of the log.
#[derive(Default)]
pub(super) struct Failures {
    first: Option<(Text, Error)>,
    count: usize,
}

impl Failures {
    pub fn add(&mut self, name: &Text, error: Error) {
        self.first.get_or_insert((name.clone(), error));
        self.count += 1;
    }

    pub fn log(self) {
        let Some((name, error)) = self.first else { return };
        let which = match self.count {
            1 => "the schedule".into(),
            count => format!("{count} schedules, the first of them"),
        };
        error.warn(&format!("queue_ext has set aside {which} {}", quoted(&name)));
    }
}

/// For `queue_health`: which schedules are set aside and why, if any are.
pub fn report(scope: &Scope) -> Option<String> {
    const NAMED: usize = 10;
    const COUNTED: usize = 1000;
    let failures: Vec<(Text, Option<Text>)> =
        FAILURES.all(Latest, &[&(COUNTED as i64), &scope.like_patterns()], |row| {
            (row.get(), row.get())
        });
    let named = failures.iter().take(NAMED).map(|(name, failure)| {
        let failure = String::from_utf8_lossy(failure.as_deref().unwrap_or_default());
        format!("\"{}\" ({failure})", name.escape_ascii())
    });
    let named = named.collect::<Vec<_>>().join(", ");
    let more = match failures.len() {
        0 => return None,
        1..=NAMED => String::new(),
        COUNTED => format!(" and at least {} more", COUNTED - NAMED),
        count => format!(" and {} more", count - NAMED),
    };
    Some(format!(
        "schedules that cannot tick are set aside until the cause is gone or they are saved again: \
         {named}{more}"
    ))
}
