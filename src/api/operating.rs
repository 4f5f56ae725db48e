//! What an operator calls.

use super::args::{self, Arg};
use crate::error::{Error, Result};
use crate::pg::call::{Call, export};
use crate::pg::clock;
use crate::pg::value::{Json, LazyText, Value};
use crate::store::schedule::{self, Schedule};
use crate::store::{cancel, configure, remove, retry};
use crate::text::{Text, quoted};
use crate::time::Time;
use crate::worker;

const MAX_BUCKETS: usize = 256;

/// In the order of `queue_configure`'s arguments.
const SETTINGS: &[&str] = &[
    "lease",
    "max_attempts",
    "backoff",
    "max_backoff",
    "buckets",
    "keep_done",
    "keep_results",
    "keep_dead",
    "dedupe_for",
    "concurrency",
    "worker_concurrency",
    "group_concurrency",
    "group_order",
    "rate_limit",
    "rate_period",
];
const STATES: &[&str] =
    &["scheduled", "blocked", "ready", "running", "done", "dead", "cancelled", "all"];

export!(
    queue_configure,
    queue_pause,
    queue_resume,
    queue_retry,
    queue_cancel,
    queue_delete,
    queue_purge,
    queue_schedule,
    queue_unschedule,
    queue_maintain,
);

fn queue_configure(call: &Call) -> Result<Json<'_>> {
    call.needs_to_write(c"queue_configure()");
    let queue = call.required("queue", args::queue)?;
    let values: [&dyn Value; SETTINGS.len()] = [
        &call.optional("lease", args::positive_duration)?,
        &call.optional("max_attempts", args::positive)?,
        &call.optional("backoff", args::duration)?,
        &call.optional("max_backoff", args::duration)?,
        &call.optional("buckets", buckets)?,
        &call.optional("keep_done", args::duration)?,
        &call.optional("keep_results", args::duration)?,
        &call.optional("keep_dead", args::duration)?,
        &call.optional("dedupe_for", args::duration)?,
        &call.optional("concurrency", args::positive)?,
        &call.optional("worker_concurrency", args::positive)?,
        &call.optional("group_concurrency", args::positive)?,
        &call.optional("group_order", args::word(&["strict", "loose"]))?,
        &call.optional("rate_limit", args::positive)?,
        &call.optional("rate_period", args::positive_duration)?,
    ];
    let reset = call.optional("reset", args::array(args::word(SETTINGS)))?.unwrap_or_default();
    if let Some((name, _)) = SETTINGS
        .iter()
        .zip(values)
        .find(|(name, value)| reset.contains(name) && value.datum().is_some())
    {
        return Err(Error::invalid(format!("{name} must not be both given and named in reset")));
    }
    let reset = reset.iter().map(|name| name.as_bytes().into()).collect();
    Ok(configure::configure(&queue, &values, reset, |settings| call.keep(settings)))
}

fn buckets(arg: Arg<i32>) -> Result<i32> {
    arg.limit(arg.value.max(0) as usize, MAX_BUCKETS, "")?;
    args::positive(arg)
}

fn queue_pause(call: &Call) -> Result<()> {
    call.needs_to_write(c"queue_pause()");
    call.required("queue", args::queue).map(|queue| configure::set_paused(&queue, true))
}

fn queue_resume(call: &Call) -> Result<()> {
    call.needs_to_write(c"queue_resume()");
    call.required("queue", args::queue).map(|queue| configure::set_paused(&queue, false))
}

fn queue_retry(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_retry()");
    call.required("id", args::any).map(retry::retry)
}

fn queue_cancel(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_cancel()");
    call.required("id", args::any).map(cancel::cancel)
}

fn queue_delete(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_delete()");
    call.required("id", args::any).map(remove::delete)
}

fn queue_purge(call: &Call) -> Result<i64> {
    call.needs_to_write(c"queue_purge()");
    let queue = call.required("queue", args::queue)?;
    let state = call.required("state", args::word(STATES))?;
    Ok(remove::purge(&queue, Some(state).filter(|&state| state != "all")) as i64)
}

fn queue_schedule(call: &Call) -> Result<Time> {
    call.needs_to_write(c"queue_schedule()");
    schedule::save(&Schedule {
        name: call.required("name", args::name)?,
        cron: call.required("cron", short_text)?,
        payload: call.required("payload", args::json)?,
        queue: call.required("queue", args::name)?,
        timezone: call.required("timezone", timezone)?,
        priority: call.required("priority", args::priority)?,
        overlap: call.required("overlap", args::any)?,
    })
}

/// No cron expression or time zone is longer than a key may be.
fn short_text(arg: Arg<LazyText>) -> Result<Text> {
    args::key(arg).map_err(|error| Error::invalid(error.message))
}

fn timezone(arg: Arg<LazyText>) -> Result<Text> {
    let unknown = arg.invalid("be a time zone that PostgreSQL knows");
    let zone = short_text(arg)?;
    if clock::is_time_zone(&zone) {
        return Ok(zone);
    }
    Err(unknown
        .detail(format!("It is {}.", quoted(&zone)))
        .hint("The view pg_timezone_names lists them."))
}

fn queue_unschedule(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_unschedule()");
    Ok(schedule::remove(&call.required("name", args::name)?))
}

fn queue_maintain(call: &Call) -> Result<serde_json::Value> {
    call.needs_to_write(c"queue_maintain()");
    Ok(serde_json::to_value(worker::maintain()).expect("a report is plain numbers"))
}
