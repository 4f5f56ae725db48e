//! Grouped reads. A message names its group in a header, and each reader decides whether to heed that.
//! So these are not the groups of `flow/groups/`, and a read goes through the whole queue to find them.
//!
//! A group is *open* while its oldest message, its *head*, is visible. A reader takes the head before any
//! other message of the group, so that its row lock and then its lease close the group to others.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use crate::ops::claim::{self, Chosen, Request};
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::varlena::LazyText;
use crate::shared::queue_key::QueueKey;

statements! {
    MEMBERS = "
        SELECT coalesce(headers ->> 'x-pgmq-group', '_default_fifo_group'), msg_id, vt <= $2
        FROM queue_ext_pgmq.message WHERE queue = $1";
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// All that is visible of one group, and then of the next.
    GroupByGroup,
    /// The head of each group, then the second of each, and so on.
    RoundRobin,
    HeadsOnly,
}

pub fn read(request: &Request, order: Order) -> Chosen {
    let groups = open_groups(&request.queues[0]);
    claim::claim_chosen(request, |take| choose(&groups, order, take))
}

/// The visible messages of each, by age. The group with the oldest head comes first.
fn open_groups(queue: &QueueKey) -> Vec<Vec<i64>> {
    #[derive(Default)]
    struct Group {
        visible: Vec<i64>,
        oldest_hidden: Option<i64>,
    }
    let mut groups: BTreeMap<Vec<u8>, Group> = BTreeMap::new();
    MEMBERS.scan(Latest, &[&queue.name, &clock::now()], |row| {
        let group = groups.entry(row.get::<LazyText>().bytes().into()).or_default();
        match (row.get(), row.get()) {
            (id, true) => group.visible.push(id),
            (id, false) => group.oldest_hidden = Some(id.min(group.oldest_hidden.unwrap_or(id))),
        }
        Continue(())
    });
    let if_open = |Group { mut visible, oldest_hidden }| {
        visible.sort_unstable();
        let head = *visible.first()?;
        oldest_hidden.is_none_or(|hidden| head < hidden).then_some(visible)
    };
    let mut open: Vec<Vec<i64>> = groups.into_values().filter_map(if_open).collect();
    open.sort_unstable_by_key(|ids| ids[0]);
    open
}

/// A group ends at its first message that cannot be taken.
fn choose(groups: &[Vec<i64>], order: Order, take: &mut dyn FnMut(i64) -> bool) {
    let mut groups = Vec::from_iter(groups.iter().map(|ids| ids.iter()));
    while !groups.is_empty() {
        groups.retain_mut(|ids| {
            let mut took_next = || ids.next().is_some_and(|&id| take(id));
            if order == Order::GroupByGroup {
                while took_next() {}
                return false;
            }
            took_next() && order == Order::RoundRobin
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(order: Order, held: i64) -> Vec<i64> {
        let mut taken = Vec::new();
        choose(&[vec![1, 4, 6], vec![2], vec![3, 5]], order, &mut |id| {
            taken.extend(Some(id).filter(|&id| id != held));
            id != held
        });
        taken
    }

    #[test]
    fn no_message_overtakes_one_that_another_reader_holds() {
        assert_eq!(chosen(Order::GroupByGroup, 0), [1, 4, 6, 2, 3, 5]);
        assert_eq!(chosen(Order::GroupByGroup, 4), [1, 2, 3, 5]);
        assert_eq!(chosen(Order::RoundRobin, 0), [1, 2, 3, 4, 5, 6]);
        assert_eq!(chosen(Order::RoundRobin, 1), [2, 3, 5]);
        assert_eq!(chosen(Order::HeadsOnly, 2), [1, 3]);
    }
}
