//! The launcher. It is connected to no database, and starts a visit to each that is due one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::pg::bgworker::{self, Child, export_worker};
use crate::pg::latch::{self, Latch, WaitEvent};
use crate::pg::{catalog, clock, database, xact};
use crate::shared;
use crate::shared::databases::Databases;
use crate::txn::prepared;

const VISIT_NAME: &str = "queue_ext worker";
const MOST_VISITS: usize = 3;
/// The least time between two visits to a database, and between tries for a worker slot.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A database is visited this often without being asked, or less often where there are many.
const ROUND: Duration = Duration::from_secs(5);
const DATABASES_PER_ROUND: u32 = 10;
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub fn register() {
    bgworker::keep_running("queue_ext launcher", "queue_ext_launcher");
    database::make_forced_drops_wait_for(VISIT_NAME);
}

export_worker!(queue_ext_launcher);

fn queue_ext_launcher(_: u32) {
    bgworker::connect(None);
    let mut launcher = Launcher::default();
    loop {
        bgworker::reload_configuration_if_asked();
        launcher.visits.retain(|_, visit| !visit.has_ended());
        launcher.list_databases();
        let pause = if prepared::resolve() { SHORTEST_PAUSE } else { LONGEST_SLEEP };
        let until_due =
            launcher.start_visits().map(|due| due.saturating_duration_since(Instant::now()));
        latch::sleep(until_due.unwrap_or(pause).min(pause), WaitEvent::Launcher);
    }
}

#[derive(Default)]
struct Launcher {
    /// The databases that it has looked into, or asked to.
    seen: BTreeSet<u32>,
    visits: BTreeMap<u32, Child>,
    started_at: BTreeMap<u32, Instant>,
}

fn with_databases<T>(work: impl FnOnce(&mut Databases) -> T) -> T {
    shared::with_server(|server| work(&mut server.databases))
        .expect("the launcher runs only with preload")
}

impl Launcher {
    fn list_databases(&mut self) {
        let existing = match xact::transaction(catalog::databases) {
            Ok(existing) => BTreeSet::from_iter(existing),
            Err(error) => return error.warn("queue_ext could not list the databases"),
        };
        let (time, now, latch) = (clock::now(), Instant::now(), Latch::mine());
        self.started_at.retain(|_, at| *at + SHORTEST_PAUSE > now);
        shared::remove_databases(|oid| !existing.contains(&oid));
        with_databases(|databases| {
            (databases.launcher, databases.launcher_ran_at) = (Some(latch), Some(now));
            databases.follow_wall_clock(time, now);
            self.seen = existing
                .into_iter()
                .filter(|&oid| self.seen.contains(&oid) || databases.call_worker_at(oid, now))
                .collect();
        });
    }

    /// Returns when the next visit is due. The end of one wakes the launcher too.
    fn start_visits(&mut self) -> Option<Instant> {
        let mut waiting: Vec<(Instant, u32)> = with_databases(|databases| {
            databases.all().filter_map(|it| Some((it.due?, it.oid))).collect()
        });
        let round = ROUND * (waiting.len() as u32).div_ceil(DATABASES_PER_ROUND);
        waiting.retain(|(_, oid)| self.seen.contains(oid) && !self.visits.contains_key(oid));
        for (due, oid) in &mut waiting {
            *due = self.started_at.get(oid).map_or(*due, |&at| (at + SHORTEST_PAUSE).max(*due));
        }
        waiting.sort_unstable();

        for (due, oid) in waiting {
            let now = Instant::now();
            if due > now {
                return Some(due);
            }
            if self.visits.len() == MOST_VISITS {
                break;
            }
            // Set first, so that a call during the visit is kept, and a visit that dies is repeated.
            with_databases(|databases| databases.begin_visit(oid, now + round));
            let Some(visit) = Child::start(VISIT_NAME, "queue_ext_visit", oid) else {
                with_databases(|databases| databases.found_no_worker_slot(oid, due, now));
                return Some(now + SHORTEST_PAUSE);
            };
            self.visits.insert(oid, visit);
            self.started_at.insert(oid, now);
        }
        None
    }
}
