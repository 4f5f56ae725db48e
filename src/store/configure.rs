//! Changing a queue's settings.

use std::rc::Rc;

use super::settings::{self, Settings};
use super::settle::todo;
use crate::pg::clock;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::{Json, Value};
use crate::shared::news;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;

statements! {
    /// Leaves the row locked, whether it is new or not.
    LOCK = "
        INSERT INTO queue_ext.setting (queue) VALUES ($1)
        ON CONFLICT (queue) DO UPDATE SET paused = setting.paused";
    UPDATE = include_str!("configure.sql");
    SET_PAUSED = "UPDATE queue_ext.setting SET paused = $2 WHERE queue = $1";
    RESIZE = "INSERT INTO queue_ext.resize (queue) VALUES ($1)";
}

/// `values` are the settings in the order of `queue_configure`, NULL where not given.
pub fn configure<T>(
    queue: &QueueKey,
    values: &[&dyn Value],
    reset: Vec<Text>,
    mut report: impl FnMut(Json) -> T,
) -> T {
    let before = lock(queue);
    let params = [&[&queue.name as &dyn Value], values, &[&reset]].concat();
    let reported = UPDATE.one(Latest, &params, |row| report(row.get()));
    let after = settings::of(queue);

    if after.buckets() != before.buckets() {
        ask_for_resize(queue);
    }
    if (after.group_concurrency, after.strict_groups)
        != (before.group_concurrency, before.strict_groups)
    {
        todo::note(|todo| _ = todo.regrouped.insert(queue.clone()));
    }
    if after.first_slot.is_some() && before.first_slot.is_none() {
        todo::note(|todo| _ = todo.newly_limited.insert(queue.clone()));
    }
    news::call_worker(clock::now());
    reported
}

pub fn set_paused(queue: &QueueKey, paused: bool) {
    lock(queue);
    SET_PAUSED.run(Latest, &[&queue.name, &paused]);
}

/// Has the worker move the queue's waiting jobs to the buckets that they now belong in.
pub fn ask_for_resize(queue: &QueueKey) {
    RESIZE.run(Latest, &[&queue.name]);
    news::call_worker(clock::now());
}

/// Returns the settings as they are, and has every waiter look again after the commit.
fn lock(queue: &QueueKey) -> Rc<Settings> {
    LOCK.run(Latest, &[&queue.name]);
    news::settings_changed(queue);
    settings::of(queue)
}
