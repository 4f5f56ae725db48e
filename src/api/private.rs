//! The functions of `sql/install/20_private_functions.sql`.

use crate::error::Result;
use crate::flow::commit;
use crate::job::{claimed, queue, settings};
use crate::pg::call::{Call, export};
use crate::pg::extension::{LIBRARY_VERSION, Table};
use crate::pg::support::{Answer, Request};
use crate::pg::{clock, spi, trigger};
use crate::txn::prepared;
use crate::{shared, txn};

export!(
    queue_ext_counters,
    queue_ext_leased_jobs,
    queue_ext_by_queue_support,
    queue_ext_settle,
    queue_ext_setting_changed,
    queue_ext_rows_arrive,
    queue_ext_call_worker,
    queue_ext_library_version,
);

fn queue_ext_counters(call: &Call) -> Result<()> {
    prepared::resolve();
    let (installation, mut rows) = (queue::installation(), call.rows());
    let queues = shared::each_partition(|partition| {
        Vec::from_iter(
            partition.registry.queues_in(installation).map(|it| (it.name, it.counts, it.since)),
        )
    });
    for (name, counts, since) in queues.into_iter().flatten() {
        rows.add(&[
            &name.as_bytes(),
            &counts.pushed,
            &counts.claimed,
            &counts.done,
            &counts.retried,
            &counts.dead,
            &since,
        ]);
    }
    Ok(())
}

fn queue_ext_leased_jobs(_: &Call) -> Result<Vec<i64>> {
    Ok(claimed::with_leases())
}

fn queue_ext_by_queue_support(call: &Call) -> Result<Option<Answer>> {
    Ok(call.next::<Request>()?.map(Request::use_hashed_index))
}

fn queue_ext_settle(_: &Call) -> Result<()> {
    commit::settle();
    Ok(())
}

/// An AFTER trigger, whose result is ignored.
fn queue_ext_setting_changed(_: &Call) -> Result<()> {
    settings::announce_change();
    Ok(())
}

/// Fires before each statement that inserts into a dumped table, and after each job that logical
/// replication inserts. It only takes a note, since it fires for every push too.
fn queue_ext_rows_arrive(call: &Call) -> Result<()> {
    let is_from_outside = !spi::is_running() && !trigger::is_in_script();
    if let Some(fired) = call.trigger().filter(|_| is_from_outside) {
        let id = fired.bigint(c"id");
        let is_copy = id.is_none() && trigger::is_in_copy();
        let is_later_dump = is_copy
            && fired.table() == Table::Job.relation()
            && trigger::copy_fills(c"has_checkpoints");
        txn::with(|txn| {
            let arrivals = &mut txn.work().arrivals;
            arrivals.add(is_copy.then(|| fired.table().number()), id);
            arrivals.expects_later_tables |= is_later_dump;
        });
    }
    Ok(())
}

fn queue_ext_call_worker(_: &Call) -> Result<()> {
    let now = clock::now();
    txn::with(|txn| txn.hints().call_worker(now));
    Ok(())
}

/// An upgrade script declares this for a moment, to see that the server has been restarted.
fn queue_ext_library_version(_: &Call) -> Result<&'static str> {
    Ok(LIBRARY_VERSION)
}
