//! For which databases the lanes of one partition know of every unindexed lease.
//!
//! Commits tell the lanes of each new one. Those from before a restart or a restore are found by one
//! pass of the worker over the job table, its *census*. When a lane is lost, the census is void.

use super::list::List;
use super::queue_key::Installation;
use crate::pg::shareable::shareable;
use crate::pg::shmem::SharedArray;

#[derive(Clone, Copy)]
pub struct Census {
    installation: Installation,
    /// The last job that it has looked at, or `None` once it is complete.
    pub after: Option<i64>,
}

pub struct Censuses(List<Census>);

shareable!(Census { installation, after });
shareable!(Censuses(list));

impl Censuses {
    pub fn new(slots: SharedArray<Option<Census>>) -> Self {
        Self(List::new(slots))
    }

    pub fn get(&mut self, installation: Installation) -> Option<&mut Census> {
        self.0.iter_mut().find(|census| census.installation == installation)
    }

    pub fn is_complete(&mut self, installation: Installation) -> bool {
        self.get(installation).is_some_and(|census| census.after.is_none())
    }

    pub fn begin(&mut self, installation: Installation) {
        self.remove_where(|database| database == installation.database);
        self.0.push(Census { installation, after: Some(i64::MIN) });
    }

    pub fn void(&mut self, installation: Installation) {
        self.0.remove_where(|census| census.installation == installation);
    }

    pub fn remove_where(&mut self, is_unwanted_database: impl Fn(u32) -> bool) {
        self.0.remove_where(|census| is_unwanted_database(census.installation.database));
    }
}
