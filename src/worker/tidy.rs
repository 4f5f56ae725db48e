//! Removing the rows that calls leave behind to stay fast: much-used dedupe keys whose job is gone,
//! and old levels of rate limits. Nothing depends on it but the size of those tables.

use std::time::Duration;

use super::budget::Progress;
use super::slow_walk;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, Statement, statements};
use crate::time::Time;

const IN_PAGES: &str = "ctid >= format('(%s,0)', $1)::tid AND ctid < format('(%s,0)', $2)::tid";

statements! {
    KEYS = "
        DELETE FROM queue_ext.dedupe WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queue_ext.dedupe d
            WHERE", IN_PAGES, "AND (SELECT true FROM queue_ext.job WHERE id = d.job) IS NULL
            FOR UPDATE SKIP LOCKED))";
    LEVELS = "
        DELETE FROM queue_ext.rate WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queue_ext.rate r
            WHERE", IN_PAGES, "
              AND seq < (SELECT seq FROM queue_ext.rate WHERE queue = r.queue ORDER BY seq DESC LIMIT 1)
            FOR UPDATE SKIP LOCKED))";
}

const PAGES: i64 = 64;
const REST_FACTOR: u32 = 200;
const EVERY: Duration = Duration::from_secs(30);

/// Goes through the next pages of both tables.
pub fn next_pages() -> Progress {
    let place = || slow_walk::with_throttle(|throttle| throttle.tidied).unwrap_or(0);
    let rest = |took| if place() == 0 { EVERY.max(took * REST_FACTOR) } else { took * REST_FACTOR };
    slow_walk::batch(
        |throttle| &mut throttle.tidy_at,
        rest,
        || {
            let (first, mut next) = (place(), 0);
            for (table, statement) in [(Table::Dedupe, &KEYS), (Table::Rate, &LEVELS)] {
                let (pages, statement): (i64, &Statement) =
                    (table.relation().pages().into(), statement);
                if first < pages {
                    statement.run(Latest, &[&first, &(first + PAGES)]);
                }
                next = if first + PAGES < pages { first + PAGES } else { next };
            }
            slow_walk::with_throttle(|throttle| throttle.tidied = next);
            Progress { count: 0, next: if next > 0 { Time::DAWN } else { Time::NEVER } }
        },
    )
}
