//! Creating and removing schedules. `worker/schedules/` runs them.

use super::cron::Expression;
use super::cron::zone::{self, Zone};
use crate::config;
use crate::error::Result;
use crate::pg::record::record;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::varlena::Json;
use crate::text::{Text, quoted};
use crate::time::Time;
use crate::txn;

statements! {
    LOCK = "SELECT FROM queue_ext.schedule WHERE name = $1 FOR NO KEY UPDATE";
    /// Saving the same times again, as an application does when it starts, loses no tick that is
    /// due. A tick that is still to come is replaced if the zone was read as in 0.1.0 until now.
    SAVE = "
        INSERT INTO queue_ext.schedule AS old (
            name, cron, timezone, queue, payload, priority, overlap, next_run_at, legacy_timezone)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, false)
        ON CONFLICT (name) DO UPDATE
        SET cron = $2, timezone = $3, queue = $4, payload = $5, priority = $6, overlap = $7,
            legacy_timezone = false, failed_at = NULL, failure = NULL,
            next_run_at = CASE
                WHEN (old.cron, old.timezone) = ($2, $3) AND (old.next_run_at <= $9 OR NOT old.legacy_timezone)
                THEN old.next_run_at ELSE $8 END
        RETURNING next_run_at";
    DELETE = "DELETE FROM queue_ext.schedule WHERE name = $1";
}

record! {
    pub struct Schedule<'a> {
        pub name: Text,
        pub cron: Text,
        pub payload: Json<'a>,
        pub queue: Text,
        pub timezone: Text,
        pub priority: i16,
        pub overlap: bool,
    }
}

pub fn next_tick(expression: &Expression, zone: &Zone, after: Time) -> Time {
    let tick = expression.next_tick(after.unix(), |time| zone.offset(time));
    tick.map_or(Time::NEVER, Time::from_unix)
}

/// Returns the next run.
pub fn save(it: &Schedule) -> Result<Time> {
    let (zone, expression) = (Zone::parse(&it.timezone)?, Expression::parse(&it.cron)?);
    // The clock is read once no tick is under way, or that tick could be stored as the next again.
    LOCK.run(Latest, &[&it.name]);
    let now = config::schedule_clock();
    let next = next_tick(&expression, &zone, now);
    let next = SAVE.one(
        Latest,
        &[
            &it.name,
            &it.cron,
            &it.timezone,
            &it.queue,
            &it.payload,
            &it.priority,
            &it.overlap,
            &next,
            &now,
        ],
        |row| row.get(),
    );
    for doubt in expression.doubts.into_iter().chain(zone::doubt(&it.timezone, now.unix())) {
        doubt.warn(&format!("schedule {}", quoted(&it.name)));
    }
    txn::with(|txn| txn.hints().call_worker(next));
    Ok(next)
}

pub fn remove(name: &Text) -> bool {
    DELETE.run(Latest, &[name]) > 0
}
