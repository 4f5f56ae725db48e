//! What an operator calls.

use super::args::{self, Arg};
use crate::error::{Error, Result};
use crate::job::State;
use crate::job::settings::{Accepts, CONFIGURABLE};
use crate::ops::{admin, configure};
use crate::pg::call::{Call, export};
use crate::pg::released::{QUEUE_CANCEL, QUEUE_DELETE, QUEUE_RETRY};
use crate::pg::value::Value;
use crate::pg::varlena::Json;
use crate::worker;

export!(
    queue_configure,
    queue_pause,
    queue_resume,
    queue_retry,
    queue_cancel,
    queue_delete,
    queue_retry_many,
    queue_cancel_many,
    queue_delete_many,
    queue_purge,
    queue_maintain,
);

fn queue_configure(call: &Call) -> Result<Json<'_>> {
    call.needs_to_write(c"queue_configure()")?;
    let queue = call.required("queue", args::queue)?;
    let values = CONFIGURABLE.iter().map(|&(name, accepts)| setting(call, name, accepts));
    let values = values.collect::<Result<Vec<_>>>()?;
    let values: Vec<&dyn Value> = values.iter().map(Box::as_ref).collect();

    let names: Vec<&str> = CONFIGURABLE.iter().map(|&(name, _)| name).collect();
    let reset = call.optional("reset", args::array(args::word(&names)))?.unwrap_or_default();
    let mut given = names.iter().zip(&values).filter(|(_, value)| value.datum().is_some());
    if let Some((name, _)) = given.find(|(name, _)| reset.contains(name)) {
        return Err(Error::invalid(format!("{name} must not be both given and named in reset")));
    }
    let reset = reset.iter().map(|name| name.as_bytes().into()).collect();
    Ok(configure::configure(&queue, &values, reset, call.context()))
}

/// Reads the next argument as a setting, which is NULL if it is not given.
fn setting(call: &Call, name: &'static str, accepts: Accepts) -> Result<Box<dyn Value>> {
    Ok(match accepts {
        Accepts::AnyDuration => Box::new(call.optional(name, args::duration)?),
        Accepts::PositiveDuration => Box::new(call.optional(name, args::positive_duration)?),
        Accepts::Positive => Box::new(call.optional(name, args::positive)?),
        Accepts::PositiveUpTo(limit) => Box::new(call.optional(name, |arg: Arg<i32>| {
            arg.limit(arg.value.max(0) as usize, limit, "")?;
            args::positive(arg)
        })?),
        Accepts::OneOf(words) => Box::new(call.optional(name, args::word(words))?),
    })
}

fn queue_pause(call: &Call) -> Result<()> {
    call.needs_to_write(c"queue_pause()")?;
    call.required("queue", args::queue).map(|queue| configure::set_paused(&queue, true))
}

fn queue_resume(call: &Call) -> Result<()> {
    call.needs_to_write(c"queue_resume()")?;
    call.required("queue", args::queue).map(|queue| configure::set_paused(&queue, false))
}

fn queue_retry(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_retry()")?;
    call.required("id", args::any).map(|id| admin::retry(vec![id], None) > 0)
}

fn queue_cancel(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_cancel()")?;
    call.required("id", args::any).map(|id| admin::cancel(vec![id]) > 0)
}

fn queue_delete(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_delete()")?;
    call.required("id", args::any).map(|id| admin::delete(vec![id]) > 0)
}

fn queue_retry_many(call: &Call) -> Result<i64> {
    call.following(&QUEUE_RETRY, || {
        call.needs_to_write(c"queue_retry_many()")?;
        let ids = call.optional("ids", args::ids)?.unwrap_or_default();
        let spread = call.optional("spread", args::duration)?;
        Ok(admin::retry(ids, spread.map(|spread| spread.duration())) as i64)
    })
}

fn queue_cancel_many(call: &Call) -> Result<i64> {
    call.following(&QUEUE_CANCEL, || {
        call.needs_to_write(c"queue_cancel_many()")?;
        Ok(admin::cancel(call.optional("ids", args::ids)?.unwrap_or_default()) as i64)
    })
}

fn queue_delete_many(call: &Call) -> Result<i64> {
    call.following(&QUEUE_DELETE, || {
        call.needs_to_write(c"queue_delete_many()")?;
        Ok(admin::delete(call.optional("ids", args::ids)?.unwrap_or_default()) as i64)
    })
}

fn queue_purge(call: &Call) -> Result<i64> {
    call.needs_to_write(c"queue_purge()")?;
    let queue = call.required("queue", args::queue)?;
    let words = [&State::ALL.map(State::name)[..], &["all"]].concat();
    let word = call.required("state", args::word(&words))?;
    let state = State::ALL.into_iter().find(|state| state.name() == word);
    Ok(admin::purge(&queue, state) as i64)
}

fn queue_maintain(call: &Call) -> Result<serde_json::Value> {
    call.needs_to_write(c"queue_maintain()")?;
    Ok(serde_json::to_value(worker::maintain()).expect("a report is plain numbers"))
}
