//! The functions of `sql/install/20_private_functions.sql`.

use crate::error::Result;
use crate::pg::call::{Call, export};
use crate::pg::clock;
use crate::shared::{self, news};
use crate::store::{settings, settle, tables};

export!(queue_ext_counters, queue_ext_settle, queue_ext_setting_changed, queue_ext_call_worker);

fn queue_ext_counters(call: &Call) -> Result<()> {
    shared::resolve_prepared();
    let (home, mut rows) = (tables::get().home, call.rows());
    let queues: Vec<_> =
        shared::with(|memory| memory.board.queues_in(home).copied().collect()).unwrap_or_default();
    for queue in queues {
        let counts = queue.counts;
        rows.add(&[
            &queue.name.as_bytes(),
            &counts.pushed,
            &counts.claimed,
            &counts.done,
            &counts.retried,
            &counts.dead,
            &queue.since,
        ]);
    }
    Ok(())
}

fn queue_ext_settle(_: &Call) -> Result<()> {
    settle::settle();
    Ok(())
}

/// An AFTER trigger, whose result is ignored.
fn queue_ext_setting_changed(_: &Call) -> Result<()> {
    settings::announce_change();
    Ok(())
}

fn queue_ext_call_worker(_: &Call) -> Result<()> {
    news::call_worker(clock::now());
    Ok(())
}
