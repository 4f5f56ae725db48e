//! What belongs to no queue: the background worker's deadlines, and prepared transactions.
//!
//! Claims and commits ask three things of it, whose answers seldom change. So each process keeps a
//! [`Glance`] at them, and takes the lock only if someone has held it since.

use super::databases::Databases;
use super::in_doubt::InDoubt;
use crate::pg::locked::Summarize;
use crate::pg::shareable::shareable;
use crate::time::Time;

pub struct Server {
    pub databases: Databases,
    pub in_doubt: InDoubt,
    /// Counts the holds of the lock that may have changed something.
    pub(super) version: u64,
}

shareable!(Server { databases, in_doubt, version });

impl Summarize for Server {
    fn summary(&self) -> u64 {
        self.version
    }
}

/// For one database.
#[derive(Clone, Copy)]
pub struct Glance {
    pub(super) version: u64,
    /// A visit that has yet to begin is due by this time.
    pub(super) called_for: Time,
    pub leftover_floor: Time,
    pub has_any_in_doubt: bool,
}

impl Server {
    pub(super) fn glance(&mut self, database: u32) -> Glance {
        let database = self.databases.get(database);
        Glance {
            version: self.version,
            called_for: database.as_ref().map_or(Time::NEVER, |it| it.called_for),
            leftover_floor: database.map_or(Time::DAWN, |it| it.leftovers.time),
            has_any_in_doubt: !self.in_doubt.is_empty(),
        }
    }
}
