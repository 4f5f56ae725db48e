//! Saving and removing schedules.

use super::args::{self, Arg};
use crate::error::{Error, Result};
use crate::ops::schedule::{self, Schedule};
use crate::pg::call::{Call, export};
use crate::pg::varlena::LazyText;
use crate::text::Text;
use crate::time::Time;

export!(queue_schedule, queue_unschedule);

fn queue_schedule(call: &Call) -> Result<Time> {
    call.needs_to_write(c"queue_schedule()")?;
    schedule::save(&Schedule {
        name: call.required("name", args::name)?,
        cron: call.required("cron", short_text)?,
        payload: call.required("payload", args::json)?,
        queue: call.required("queue", args::name)?,
        timezone: call.required("timezone", short_text)?,
        priority: call.required("priority", args::priority)?,
        overlap: call.required("overlap", args::any)?,
    })
}

/// No cron expression or time zone is longer than a key may be.
fn short_text(arg: Arg<LazyText>) -> Result<Text> {
    args::key(arg).map_err(|error| Error::invalid(error.message))
}

fn queue_unschedule(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_unschedule()")?;
    Ok(schedule::remove(&call.required("name", args::name)?))
}
