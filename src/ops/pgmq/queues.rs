//! The queues, their bindings to topics, and their notifications.
//!
//! A queue exists while its sequence `sent_<name>` does, which counts its messages. Whoever uses a
//! queue locks that sequence, and so keeps the queue from being dropped, but for a poll.

use crate::error::{Error, Result};
use crate::ops::admin;
use crate::pg::catalog::{self, Relation};
use crate::pg::sequence;
use crate::pg::spi::{Snapshot::Latest, Snapshot::Transaction, statements};
use crate::pg::varlena::LazyText;
use crate::scope::Scope;
use crate::shared::queue_key::QueueKey;
use crate::text::{Text, quoted};

statements! {
    CHECK_NAME = "SELECT pgmq.format_table_name($1, 'q')";
    LOCK = "SELECT pgmq.acquire_queue_lock($1)";
    CREATE = "SELECT queue_ext_pgmq.create_queue($1, $2, $3, $4)";
    DROP_OBJECTS = "SELECT queue_ext_pgmq.drop_objects($1)";
    DELETE_ARCHIVE = "DELETE FROM queue_ext_pgmq.archive WHERE queue = $1";
    UNLIST: whole_table = "
        DELETE FROM queue_ext_pgmq.queue WHERE queue = $1 AND (queue_name = $2 OR $3) RETURNING queue_name";
    KEEP_LISTED = "SELECT FROM queue_ext_pgmq.queue WHERE queue_name = $1 FOR KEY SHARE";
    DELETE_BINDINGS = "DELETE FROM queue_ext_pgmq.binding WHERE queue_name = $1";
    COUNTS = "
        SELECT count(*), count(*) FILTER (WHERE vt <= now()),
               extract(epoch FROM now() - max(enqueued_at))::integer,
               extract(epoch FROM now() - min(enqueued_at))::integer
        FROM queue_ext_pgmq.message WHERE queue = $1";
    BIND = "INSERT INTO queue_ext_pgmq.binding (pattern, queue_name) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    UNBIND = "DELETE FROM queue_ext_pgmq.binding WHERE pattern = $1 AND queue_name = $2";
    CHECK_ROUTING_KEY = "SELECT pgmq.validate_routing_key($1)";
    /// LIKE rules out most patterns, and PostgreSQL keeps only a few regular expressions compiled.
    BOUND_TO: whole_table = "
        SELECT DISTINCT queue_name, queue FROM queue_ext_pgmq.route
        WHERE CASE WHEN $1 LIKE translate(pattern, '*#', '%%') THEN $1 ~ compiled_regex END
        ORDER BY queue_name";
    SWITCH_NOTIFICATIONS = "SELECT queue_ext_pgmq.switch_notifications($1, $2)";
    DELETE_THROTTLE = "DELETE FROM queue_ext_pgmq.throttle WHERE queue_name = $1";
    ADD_THROTTLE = "INSERT INTO queue_ext_pgmq.throttle VALUES ($1, $2)";
    ANNOUNCE = "SELECT queue_ext_pgmq.announce($1)";
}

/// A queue as a client names it. It may not exist.
pub struct Name {
    /// As it was spelt, which the list of queues, the bindings and the throttles go by.
    pub given: Text,
    /// In lower case.
    pub key: QueueKey,
}

/// The ages are in seconds. All is as of the start of the transaction, as in pgmq.
pub struct Counts {
    pub length: i64,
    pub visible: i64,
    /// Of the messages that were ever sent.
    pub total: i64,
    pub newest_age: Option<i32>,
    pub oldest_age: Option<i32>,
}

fn sequence_of(prefix: &str, queue: &QueueKey) -> Option<Relation> {
    Relation::find(c"queue_ext_pgmq", &[prefix.as_bytes(), &queue.name].concat())
}

/// Raises pgmq's error for a name that no queue can have.
pub fn check_name(queue: &QueueKey) {
    CHECK_NAME.run(Latest, &[&queue.name]);
}

/// The queue's counter of messages, if it exists.
pub fn find(queue: &QueueKey) -> Result<Relation> {
    let after_news = || {
        catalog::accept_invalidations();
        sequence_of("sent_", queue)
    };
    sequence_of("sent_", queue).or_else(after_news).ok_or_else(|| {
        check_name(queue);
        // Clients know a missing queue by the error for its missing table.
        let table = quoted(&[b"pgmq.q_", &*queue.name].concat());
        Error::no_table(format!("relation {table} does not exist"))
            .hint("Make the queue with pgmq.create().")
    })
}

/// The same, and the queue lasts until this transaction ends.
pub fn lock(queue: &QueueKey) -> Result<Relation> {
    loop {
        let counter = find(queue)?;
        counter.lock();
        if sequence_of("sent_", queue) == Some(counter) {
            return Ok(counter);
        }
    }
}

/// Lets one transaction at a time make, drop or configure the queue, and has this one see what the last did.
fn take_turn(name: &Name) {
    LOCK.run(Latest, &[&name.key.name]);
    catalog::accept_invalidations();
}

pub fn create(name: &Name, is_partitioned: bool, is_unlogged: bool) {
    take_turn(name);
    CREATE.run(Transaction, &[&name.given, &name.key.name, &is_partitioned, &is_unlogged]);
}

/// False if there is no such queue. pgmq goes on listing it under any other spelling that it was created
/// with, and a binding of that fails each send to its topic. So a restricted caller drops them all.
pub fn drop(name: &Name, scope: &Scope) -> bool {
    take_turn(name);
    let (queue, exists) = (&name.key.name, sequence_of("sent_", &name.key).is_some());
    if exists {
        // This waits for those who have added to it, so that the rest sees their rows.
        DROP_OBJECTS.run(Latest, &[queue]);
        let all = !scope.is_all();
        for spelling in UNLIST.all(Latest, &[queue, &name.given, &all], |row| row.get::<Text>()) {
            DELETE_BINDINGS.run(Latest, &[&spelling]);
            DELETE_THROTTLE.run(Latest, &[&spelling]);
        }
        DELETE_ARCHIVE.run(Latest, &[queue]);
        admin::purge(&name.key, None);
    }
    exists
}

pub fn counts(queue: &QueueKey) -> Result<Counts> {
    let total = sequence::last_value(lock(queue)?).unwrap_or(0);
    Ok(COUNTS.one(Transaction, &[&queue.name], |row| Counts {
        length: row.get(),
        visible: row.get(),
        total,
        newest_age: row.get(),
        oldest_age: row.get(),
    }))
}

/// What a foreign key would do.
fn keep_listed(name: &Name) -> Result<()> {
    match KEEP_LISTED.run(Latest, &[&name.given]) {
        0 => Err(Error::no_such_key(format!("no queue is listed as {}", quoted(&name.given)))
            .hint("Spell its name as it was created.")),
        _ => Ok(()),
    }
}

pub fn bind(pattern: &Text, name: &Name) -> Result<()> {
    keep_listed(name).map(|()| _ = BIND.run(Transaction, &[pattern, &name.given]))
}

/// False if there was no such binding.
pub fn unbind(pattern: &Text, name: &Name) -> bool {
    UNBIND.run(Transaction, &[pattern, &name.given]) > 0
}

/// Raises pgmq's error for what is no routing key.
pub fn checked_routing_key(routing_key: Option<LazyText>) -> Text {
    CHECK_ROUTING_KEY.run(Latest, &[&routing_key]);
    routing_key.expect("NULL is none").bytes().into()
}

/// The queues that a routing key leads to.
pub fn bound_to(routing_key: &Text) -> Vec<Name> {
    BOUND_TO.all(Latest, &[routing_key], |row| Name { given: row.get(), key: row.get() })
}

pub fn set_notifications(name: &Name, is_on: Option<bool>, millis: Option<i32>) -> Result<()> {
    take_turn(name);
    millis.map(|_| keep_listed(name)).transpose()?;
    SWITCH_NOTIFICATIONS.run(Latest, &[&name.key.name, &is_on]);
    DELETE_THROTTLE.run(Latest, &[&name.given]);
    millis.inspect(|millis| _ = ADD_THROTTLE.run(Latest, &[&name.given, millis]));
    Ok(())
}

/// Notifies the queue's listeners, if that is turned on and due. Call it after advancing the
/// queue's counter, which waits for a change of that setting.
pub(super) fn announce(queue: &QueueKey) {
    if sequence_of("notified_", queue).is_some() {
        ANNOUNCE.run(Latest, &[&queue.name]);
    }
}
