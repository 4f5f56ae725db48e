//! Creating and removing schedules. `worker/schedules.rs` runs them.

use super::cron::Expression;
use crate::config;
use crate::error::Result;
use crate::pg::clock;
use crate::pg::record::record;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::varlena::Json;
use crate::text::Text;
use crate::time::Time;
use crate::txn;

statements! {
    /// Saving the same times again, as an application does when it starts, loses no tick that is due.
    SAVE = "
        INSERT INTO queue_ext.schedule AS old (name, cron, timezone, queue, payload, priority, overlap, next_run_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
        ON CONFLICT (name) DO UPDATE
        SET cron = $2, timezone = $3, queue = $4, payload = $5, priority = $6, overlap = $7,
            next_run_at = CASE WHEN (old.cron, old.timezone) = ($2, $3) THEN old.next_run_at ELSE $8 END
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

impl Schedule<'_> {
    pub fn next_tick(&self, after: Time) -> Result<Time> {
        let tick = Expression::parse(&self.cron)?
            .next_tick(after.unix(), |time| clock::utc_offset(&self.timezone, time));
        Ok(tick.map_or(Time::NEVER, Time::from_unix))
    }
}

/// Returns the next run.
pub fn save(it: &Schedule) -> Result<Time> {
    let next = it.next_tick(config::schedule_clock())?;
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
        ],
        |row| row.get(),
    );
    txn::with(|txn| txn.hints().call_worker(next));
    Ok(next)
}

pub fn remove(name: &Text) -> bool {
    DELETE.run(Latest, &[name]) > 0
}
