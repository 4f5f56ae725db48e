//! Changing one group's settings, or the defaults of a queue's groups.

use super::configure;
use crate::job::group_rules::{CONFIGURABLE, GroupRules};
use crate::job::settings;
use crate::pg::context::Context;
use crate::pg::spi::{Snapshot::Latest, statements};
use crate::pg::value::{Params, Value};
use crate::pg::varlena::Json;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::txn;

statements! {
    MARK_QUEUE = "
        UPDATE queue_ext.setting
        SET has_group_settings = true, has_group_defaults = has_group_defaults OR $2 = '' WHERE queue = $1";
    SET_GROUP_CONCURRENCY = "
        UPDATE queue_ext.setting old
        SET group_concurrency = CASE WHEN 'concurrency' = ANY ($2) THEN defaults.group_concurrency
                                     ELSE coalesce($3, old.group_concurrency) END
        FROM queue_ext.setting_or_default defaults WHERE old.queue = $1 AND defaults.queue = ''";
    SAVE = "
        INSERT INTO queue_ext.group_setting AS old (queue, group_key, concurrency, rate_limit, rate_period, paused)
        VALUES ($1, $2, $4, $5, $6, $7) ON CONFLICT (queue, group_key) DO UPDATE SET", assignments();
    DELETE_IF_EMPTY = "
        DELETE FROM queue_ext.group_setting
        WHERE queue = $1 AND group_key = $2 AND (concurrency, rate_limit, rate_period, paused) IS NULL";
    AS_JSON = "
        SELECT jsonb_build_object('queue', $1, 'group_key', $2, 'concurrency', $3, 'rate_limit', $4,
                                  'rate_period', $5, 'paused', $6)";
}

/// Each setting is dropped if `$3` names it, else takes its parameter if that is given, else stays.
fn assignments() -> String {
    let assign = |(name, _): &(&str, _)| {
        format!(
            "{name} = CASE WHEN '{name}' <> ALL ($3) THEN coalesce(excluded.{name}, old.{name}) END"
        )
    };
    CONFIGURABLE.iter().map(assign).collect::<Vec<_>>().join(", ")
}

/// `values` are those of [`CONFIGURABLE`], NULL where not given. Returns what is then in force.
pub fn configure<'a>(
    (queue, key): (&QueueKey, &Text),
    values: Params,
    reset: Vec<Text>,
    context: Context<'a>,
) -> Json<'a> {
    let is_change = !reset.is_empty() || values.iter().any(|value| value.datum().is_some());
    if is_change && key.is_empty() {
        save_defaults(queue, values, &reset);
    } else if is_change {
        save(queue, key, values, &reset);
        txn::with(|txn| txn.work().unsettled.touch_group(queue, key));
    }
    let GroupRules { concurrency, rate_limit, rate_period, paused, .. } = in_force(queue, key);
    let all: Params =
        &[&queue.name, key, &(concurrency as i32), &rate_limit, &rate_period, &paused];
    AS_JSON.one(Latest, all, |row| row.get::<Json>().copy_to(context))
}

fn in_force(queue: &QueueKey, key: &[u8]) -> GroupRules {
    GroupRules::of(queue, &settings::of(queue), key)
}

/// Their `concurrency` is the queue's `group_concurrency`, and is stored there.
fn save_defaults(queue: &QueueKey, values: Params, reset: &dyn Value) {
    configure::lock(queue);
    let (before, key) = (in_force(queue, b""), Text::default());
    SET_GROUP_CONCURRENCY.run(Latest, &[&queue.name, reset, values[0]]);
    save(queue, &key, &[&[&None::<i32> as &dyn Value], &values[1..]].concat(), reset);
    if in_force(queue, b"") != before {
        txn::with(|txn| txn.work().unsettled.regroup(queue.clone(), key));
    }
}

/// Only a queue's first such change locks its own settings, or has connections read them again.
fn save(queue: &QueueKey, key: &Text, values: Params, reset: &dyn Value) {
    let gives_any = values.iter().any(|value| value.datum().is_some());
    let marks = settings::of(queue);
    let is_marked =
        if key.is_empty() { marks.has_group_defaults } else { marks.has_group_settings };
    if gives_any && !is_marked {
        configure::lock(queue);
        MARK_QUEUE.run(Latest, &[&queue.name, key]);
    }
    SAVE.run(Latest, &[&[&queue.name as &dyn Value, key, reset], values].concat());
    DELETE_IF_EMPTY.run(Latest, &[&queue.name, key]);
}
