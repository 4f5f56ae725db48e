//! Removing the rows that calls leave behind to stay fast: much-used dedupe keys whose job is gone,
//! and the levels of rate limits that are old or say nothing any more. Nothing depends on it but the size of those tables.

use std::time::Duration;

use super::budget::Progress;
use super::slow_walk;
use crate::pg::clock::Uptime;
use crate::pg::extension::Table;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::time::Time;

const IN_PAGES: &str = "ctid >= format('(%s,0)', $1)::tid AND ctid < format('(%s,0)', $2)::tid";

/// Whether a group's period has passed since the level `r`, by the monotonic clock `$3, $4` if it can tell.
const IS_FULL_AGAIN: &str = "
    CASE WHEN server_start = $3 THEN ($4 - uptime) * interval '1 us' ELSE clock_timestamp() - at END > coalesce(
        (SELECT rate_period FROM queue_ext.group_setting
         WHERE queue = r.queue AND group_key IN (r.group_key, '') AND rate_period IS NOT NULL
         ORDER BY group_key DESC LIMIT 1),
        '1 second')";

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
              AND (seq < (SELECT seq FROM queue_ext.rate WHERE queue = r.queue AND group_key = r.group_key
                          ORDER BY seq DESC LIMIT 1)
                   OR group_key <> '' AND", IS_FULL_AGAIN, ")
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
            let (first, end) = (place(), place() + PAGES);
            let [keys, levels] =
                [Table::Dedupe, Table::Rate].map(|it| i64::from(it.relation().pages()));
            if first < keys {
                KEYS.run(Latest, &[&first, &end]);
            }
            if first < levels {
                remove_levels(first, end);
            }
            let next = if end < keys.max(levels) { end } else { 0 };
            slow_walk::with_throttle(|throttle| throttle.tidied = next);
            Progress { count: 0, next: if next > 0 { Time::DAWN } else { Time::NEVER } }
        },
    )
}

/// For `queue_maintain()`. Without preload, calls remove the keys themselves.
pub fn all_levels() {
    remove_levels(0, Table::Rate.relation().pages().into());
}

fn remove_levels(first_page: i64, end: i64) {
    let Uptime { server_start, micros } = Uptime::now();
    LEVELS.run(Latest, &[&first_page, &end, &server_start, &micros]);
}
