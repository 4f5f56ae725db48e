//! What a transaction has settled before its commit, so that its own claims see its work.
//!
//! A *look* deals with what has been noted since the last one. It sets those notes aside as `seen`,
//! each in its own savepoint, and the commit still gets them all. So if a look is rolled back and it is
//! not known how things stood before, it is enough to take them out again.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::commit_work::{GroupNews, Settled, Task, Unsettled};
use super::savepoints::Merge;
use crate::shared::cache::Subject;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;

/// The tasks after which a blocked job may be free.
pub(super) const RELEASING: [Task; 5] =
    [Task::Done, Task::Died, Task::Dropped, Task::Pushed, Task::Blocked];

#[derive(Clone, Debug)]
pub struct Looks {
    /// Seen, and still to be dealt with by a look.
    pub to_do: Unsettled,
    /// The groups in which it has given turns, and which nobody else settles until it ends.
    pub groups: BTreeMap<(QueueKey, Text), Settled>,
}

/// What the looks in one savepoint, or in those within it, have done.
#[derive(Debug, Default)]
pub(super) struct Looked {
    pub has_looked: bool,
    /// How things stood before the first of them, with all the notes of the outer savepoints seen.
    pub before: Option<Box<Looks>>,
    /// The groups whose early turn locks they took.
    pub locks: BTreeSet<Subject>,
}

impl Merge for Looked {
    fn merge(&mut self, inner: Self) {
        self.has_looked |= inner.has_looked;
        self.locks.extend(inner.locks);
    }
}

impl Looks {
    pub(super) const NONE: Self = Self { to_do: Unsettled::NONE, groups: BTreeMap::new() };

    pub(super) fn is_empty(&self) -> bool {
        self.to_do.size() == 0 && self.groups.is_empty()
    }

    /// Moves the notes of one savepoint.
    pub(super) fn see(&mut self, noted: &mut Unsettled, seen: &mut Unsettled) {
        let mut news = Unsettled::NONE;
        news.groups = take(&mut noted.groups);
        RELEASING.into_iter().for_each(|task| *news.jobs(task) = take(noted.jobs(task)));
        self.to_do.merge(news.clone());
        seen.merge(news);
    }

    /// For the commit. Of a group that a look has settled, it needs only what has happened since.
    pub(super) fn hand_over(mut self, seen: &mut Unsettled) {
        for (group, settled) in self.groups {
            let since = self.to_do.groups.remove(&group).unwrap_or_default();
            seen.groups.insert(group, GroupNews { settled: Some(settled), ..since });
        }
    }
}
