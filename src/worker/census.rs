//! One pass over the jobs, to tell the lanes of the receipts that are out from before a restart or
//! a restore. `shared/census.rs` says what it is for.

use std::ops::ControlFlow::{Break, Continue};

use super::budget::{Budget, Progress};
use super::slow_walk;
use crate::job::{Job, claimed, queue};
use crate::pg::clock;
use crate::pg::extension::Table;
use crate::pg::spi::Snapshot::{Latest, WithDead};
use crate::pg::spi::statements;
use crate::pg::table::{OpenTable, RowId, Version};
use crate::shared;
use crate::shared::lane::UnindexedLeases;
use crate::shared::queue_key::Installation;
use crate::time::Time;

statements! {
    PREPARED: whole_table =
        "SELECT FROM pg_prepared_xacts WHERE database = current_database() LIMIT 1";
    AFTER = "SELECT id,", claimed::IS_UNINDEXED, ", tableoid, ctid,", Job::columns(),
        "FROM queue_ext.job WHERE id > $1 ORDER BY id";
}

const REST_FACTOR: u32 = 9;

pub fn go_on(budget: Budget) -> Progress {
    slow_walk::batch(
        |throttle| &mut throttle.census_at,
        |took| took * REST_FACTOR,
        || count_some(queue::installation(), budget),
    )
}

fn count_some(installation: Installation, budget: Budget) -> Progress {
    // Each partition has its own note of the one pass. If any has lost it, the pass begins again.
    let place = || {
        let places =
            shared::each_partition(|it| Some(it.registry.censuses.get(installation)?.after));
        places.first().copied().filter(|first| places.iter().all(|place| place == first))?
    };
    if place().is_none() {
        shared::each_partition(|it| it.registry.censuses.begin(installation));
        // Nobody may be there to tell the lanes of its claims when it ends.
        if PREPARED.run(Latest, &[]) > 0 {
            shared::each_partition(|it| it.registry.censuses.void(installation));
        }
    }
    let Some(Some(start)) = place() else { return Progress::NOTHING };

    let (mut looks, mut after) = (0, None);
    OpenTable::with(Table::Job, |table| {
        AFTER.scan(WithDead, &[&start], |row| {
            let (id, is_unindexed, row_id): (i64, bool, RowId) = (row.get(), row.get(), row.get());
            // Not between two versions of one job.
            if after.is_some_and(|last| last < id)
                && budget.is_spent(looks / slow_walk::LOOKS_PER_ROW)
            {
                return Break(());
            }
            if is_unindexed && table.version(row_id) != Version::Dead {
                tell_lane(&Job::read(row));
            }
            (looks, after) = (looks + 1, Some(id));
            Continue(())
        });
    });
    let after = after.filter(|_| budget.is_spent(looks / slow_walk::LOOKS_PER_ROW));
    shared::each_partition(|it| {
        it.registry.censuses.get(installation).map(|census| census.after = after)
    });
    Progress { count: 0, next: if after.is_some() { Time::DAWN } else { Time::NEVER } }
}

fn tell_lane(job: &Job) {
    let (mut leases, now) = (UnindexedLeases::NONE, clock::now());
    leases.add(job.span(), job.lease_until.unwrap_or(Time::NEVER));
    shared::make_room(1);
    shared::with_queue(&job.queue, |it| it.add_leases(&job.queue, job.lane(), &leases, now));
}
