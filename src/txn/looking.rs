//! A transaction's side of its `looks`.

use super::commit_work::{GroupNews, Settled, Unsettled};
use super::looks::{Looked, Looks, RELEASING};
use super::transaction::{Pending, Transaction};
use crate::shared::cache::Subject;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;

impl Transaction {
    /// Adds to `looks.to_do` what has been noted since the last look.
    pub fn begin_look(&mut self) {
        self.pending.at(self.level);
        for (level, Pending { work, looked, .. }) in self.pending.levels() {
            if !std::mem::replace(&mut looked.has_looked, true) && level > 1 {
                looked.before = Some(Box::new(self.looks.clone()));
            }
            self.looks.see(&mut work.unsettled, work.seen.get_or_insert_default());
        }
    }

    /// For a savepoint that was rolled back.
    pub(super) fn undo_looks(&mut self, undone: Looked) {
        match undone.before {
            Some(before) => self.looks = *before,
            None if undone.has_looked => self.forget_looks(),
            None => {}
        }
    }

    /// The next look, or the commit, starts from the beginning.
    pub(super) fn forget_looks(&mut self) {
        self.looks = Looks::NONE;
        for (_, pending) in self.pending.levels() {
            pending.work.unsee();
            pending.looked.before = None;
        }
    }

    /// Just before a commit or a PREPARE.
    pub fn end_looks(&mut self) {
        if self.pending.iter().any(|pending| pending.work.seen.is_some()) {
            let looks = std::mem::replace(&mut self.looks, Looks::NONE);
            looks.hand_over(self.work().seen.get_or_insert_default());
            self.forget_looks();
        }
    }

    fn noted(&self) -> impl Iterator<Item = &Unsettled> {
        self.pending.iter().map(|pending| &pending.work.unsettled)
    }

    /// Whether a look might find a dependent to release.
    pub fn may_release_jobs(&self) -> bool {
        self.noted().chain([&self.looks.to_do]).any(|it| RELEASING.iter().any(|&task| it.has(task)))
    }

    /// Whether it might find a group to settle.
    pub fn has_groups(&self) -> bool {
        self.noted().chain([&self.looks.to_do]).any(|it| !it.groups.is_empty())
    }

    /// Whether anything may have happened to the group since it was last settled, such as a change of its rules.
    pub fn has_touched(&self, queue: &QueueKey, key: &Text) -> bool {
        let group = (queue.clone(), key.clone());
        self.noted().chain([&self.looks.to_do]).any(|it| {
            it.regrouped.contains_key(queue)
                || it.groups.get(&group).is_some_and(|news| news.is_vague)
        })
    }

    /// See [`Unsettled::will_drop`].
    pub fn will_drop(&self, needs: i64, job: i64) -> bool {
        let seen = self.pending.iter().filter_map(|pending| pending.work.seen.as_deref());
        self.noted().chain(seen).any(|it| it.will_drop(needs, job))
    }

    /// Whether it has noted a signal to this job.
    pub fn has_signalled(&self, id: i64) -> bool {
        self.noted().any(|noted| noted.signalled.contains(id))
    }

    /// For a look that is about to settle the group: all that it has to go by.
    pub fn take_group_news(&mut self, group: &(QueueKey, Text)) -> GroupNews {
        let since = self.looks.to_do.groups.remove(group).unwrap_or_default();
        if let Some(&settled) = self.looks.groups.get(group) {
            return GroupNews { settled: Some(settled), ..since };
        }
        let mut all = GroupNews::default();
        let seen = self.pending.iter().filter_map(|it| it.work.seen.as_ref()?.groups.get(group));
        seen.for_each(|news| all.add(news));
        all
    }

    /// Whether it holds the group's early turn lock, and how many of those it holds.
    pub fn early_locks(&self, group: Subject) -> (bool, usize) {
        let locks = || self.pending.iter().map(|pending| &pending.looked.locks);
        (locks().any(|it| it.contains(&group)), locks().map(|it| it.len()).sum())
    }

    /// The look has changed the group, or had done so before.
    pub fn note_settled(
        &mut self,
        (queue, key): &(QueueKey, Text),
        subject: Subject,
        settled: Settled,
    ) {
        if !self.early_locks(subject).0 {
            self.pending.at(self.level).looked.locks.insert(subject);
        }
        let seen = self.work().seen.get_or_insert_default();
        seen.group(queue, key).add(&GroupNews::vague(settled.floor));
        self.looks.groups.insert((queue.clone(), key.clone()), settled);
        if !settled.is_complete {
            self.looks.to_do.group(queue, key);
        }
    }
}
