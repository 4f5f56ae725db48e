//! Changing a queue's settings.

use std::rc::Rc;

use crate::job::sequence::Sequence;
use crate::job::settings::{self, CONFIGURABLE, Settings};
use crate::pg::clock;
use crate::pg::context::Context;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::{Params, Value};
use crate::pg::varlena::Json;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::txn;

statements! {
    /// Leaves the row locked, whether it is new or not.
    LOCK = "
        INSERT INTO queue_ext.setting (queue) VALUES ($1)
        ON CONFLICT (queue) DO UPDATE SET paused = setting.paused";
    UPDATE = "UPDATE queue_ext.setting old SET", assignments(),
        "FROM queue_ext.setting_or_default defaults WHERE old.queue = $1 AND defaults.queue = ''";
    SET_FIRST_SLOT = "
        UPDATE queue_ext.setting
        SET first_slot = CASE WHEN concurrency IS NOT NULL OR worker_concurrency IS NOT NULL
                              THEN coalesce(first_slot, $2) END
        WHERE queue = $1
        RETURNING to_jsonb(setting.*) - '{first_slot,has_group_settings,has_group_defaults}'::text[]";
    SET_PAUSED = "UPDATE queue_ext.setting SET paused = $2 WHERE queue = $1";
    RESIZE = "INSERT INTO queue_ext.resize (queue) VALUES ($1)";
}

/// Each setting takes its default if `$2` names it, else its parameter if that is given, else stays.
fn assignments() -> String {
    let assign = |((name, _), number): (&(&str, _), usize)| {
        format!(
            "{name} = CASE WHEN '{name}' = ANY ($2) THEN defaults.{name}
                           ELSE coalesce(${number}, old.{name}) END"
        )
    };
    CONFIGURABLE.iter().zip(3..).map(assign).collect::<Vec<_>>().join(", ")
}

/// `values` are those of [`CONFIGURABLE`], NULL where not given. Returns all the queue's settings.
pub fn configure<'a>(
    queue: &QueueKey,
    values: Params,
    reset: Vec<Text>,
    context: Context<'a>,
) -> Json<'a> {
    let before = lock(queue);
    UPDATE.run(Latest, &[&[&queue.name as &dyn Value, &reset], values].concat());
    let first_slot = Sequence::Limit.take(1);
    let all = SET_FIRST_SLOT
        .one(Latest, &[&queue.name, &first_slot], |row| row.get::<Json>().copy_to(context));
    let (after, now) = (settings::of(queue), clock::now());

    if after.buckets != before.buckets {
        ask_for_resize(queue);
    }
    txn::with(|txn| {
        let for_groups = |settings: &Settings| (settings.group_concurrency, settings.group_order);
        if for_groups(&after) != for_groups(&before) {
            txn.work().unsettled.regroup(queue.clone(), Text::default());
        }
        if after.first_slot.is_some() && before.first_slot.is_none() {
            txn.work().newly_limited.insert(settings::lock_of(queue));
        }
        // Retention may be shorter now.
        txn.hints().call_worker(now);
    });
    all
}

pub fn set_paused(queue: &QueueKey, paused: bool) {
    lock(queue);
    SET_PAUSED.run(Latest, &[&queue.name, &paused]);
}

/// Has the background worker move the queue's waiting jobs to the buckets that they now belong in.
pub fn ask_for_resize(queue: &QueueKey) {
    RESIZE.run(Latest, &[&queue.name]);
    let now = clock::now();
    txn::with(|txn| txn.hints().call_worker(now));
}

/// Returns the settings as they are, and has every waiter look again after the commit.
pub(super) fn lock(queue: &QueueKey) -> Rc<Settings> {
    LOCK.run(Latest, &[&queue.name]);
    txn::with(|txn| txn.hints().queue(queue).wakes_all = true);
    settings::of(queue)
}
