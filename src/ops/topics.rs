//! Subscriptions, and publishing to the queues that have a matching one.

use std::collections::BTreeSet;

use super::push_each::{self, Push};
use crate::job::insert::NewJob;
use crate::job::queue;
use crate::pg::context::Context;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::varlena::Json;
use crate::text::Text;

statements! {
    SUBSCRIBE = "INSERT INTO queue_ext.subscription (queue, pattern) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    UNSUBSCRIBE = "DELETE FROM queue_ext.subscription WHERE queue = $1 AND pattern = $2";
    /// Walks the index as a trie, so that the patterns which do not match cost nothing. A row of `walk`
    /// is how some pattern begins, with a dot after each word, and how many of the words `$1` that
    /// matches. `/` sorts right after the dot.
    SUBSCRIBERS = "
        WITH RECURSIVE walk (start, matched) AS (
            SELECT text '' COLLATE \"C\", 0
            UNION
            SELECT next.* FROM walk, LATERAL (VALUES
                (start || ($1)[matched + 1] || '.', matched + 1),
                (start || '*.', matched + 1),
                (start || '#.', matched),
                (CASE WHEN right(start, 2) = '#.' THEN start END, matched + 1)) next (start, matched)
            WHERE next.start IS NOT NULL AND next.matched <= cardinality($1) AND (
                SELECT true FROM queue_ext.subscription
                WHERE pattern >= left(next.start, -1) AND pattern < left(next.start, -1) || '/'
                ORDER BY pattern LIMIT 1))
        SELECT unnest(ARRAY(SELECT queue FROM queue_ext.subscription WHERE pattern = left(start, -1)))
        FROM walk WHERE matched = cardinality($1)";
    ADD_TOPIC = "SELECT coalesce($1, '{}') || jsonb_build_object('topic', $2)";
}

pub fn words(topic: &[u8]) -> impl Iterator<Item = &[u8]> {
    topic.split(|&byte| byte == b'.')
}

/// False if it was there.
pub fn subscribe(queue: &Text, pattern: &Text) -> bool {
    SUBSCRIBE.run(Latest, &[queue, pattern]) > 0
}

pub fn unsubscribe(queue: &Text, pattern: &Text) -> bool {
    UNSUBSCRIBE.run(Latest, &[queue, pattern]) > 0
}

/// Makes the push in each subscribed queue, and returns those with their jobs, by name.
pub fn publish<'a>(topic: &Text, push: &Push<'a>, context: Context<'a>) -> Vec<(Text, i64)> {
    let words: Vec<Text> = words(topic).map(Text::from).collect();
    let queues: BTreeSet<Text> =
        SUBSCRIBERS.all(Latest, &[&words], |row| row.get()).into_iter().collect();
    if queues.is_empty() {
        return Vec::new();
    }
    let headers = ADD_TOPIC
        .first(Latest, &[&push.job.headers, topic], |row| row.get::<Json>().copy_to(context));
    let to = |name: &Text| {
        let job = NewJob { queue: queue::named(name), headers, ..push.job.clone() };
        Push { job, ..*push }
    };
    let outcomes = push_each::push(&queues.iter().map(to).collect::<Vec<_>>());
    queues.into_iter().zip(outcomes).map(|(queue, outcome)| (queue, outcome.id())).collect()
}
