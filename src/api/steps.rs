//! Checkpoints and signals.

use super::args;
use crate::error::Result;
use crate::flow::signals;
use crate::job::checkpoint::Checkpoint;
use crate::ops::steps;
use crate::pg::call::{Call, export};
use crate::pg::released::{QUEUE_EXTEND, QUEUE_PUSH, QUEUE_RELEASE, QUEUE_RESULT};
use crate::pg::varlena::Json;

export!(queue_checkpoint, queue_checkpoints, queue_signal, queue_await);

fn queue_checkpoint(call: &Call) -> Result<bool> {
    call.following(&QUEUE_EXTEND, || {
        call.needs_to_write(c"queue_checkpoint()")?;
        steps::set(
            call.required("receipt", args::receipt)?,
            &call.required("name", args::name)?,
            call.required("value", args::json)?,
        )
    })
}

fn queue_checkpoints(call: &Call) -> Result<Option<Json<'_>>> {
    call.following(&QUEUE_RESULT, || {
        Ok(steps::all_of(call.required("id", args::any)?, call.context()))
    })
}

fn queue_signal(call: &Call) -> Result<bool> {
    call.following(&QUEUE_PUSH, || {
        call.needs_to_write(c"queue_signal()")?;
        let (job, name) = (call.required("id", args::any)?, &call.required("name", args::name)?);
        signals::send(Checkpoint { job, name }, call.optional("value", args::json)?)
    })
}

fn queue_await(call: &Call) -> Result<()> {
    call.following(&QUEUE_RELEASE, || {
        call.needs_to_write(c"queue_await()")?;
        let (status, value) = steps::wait_for(
            call.required("receipt", args::receipt)?,
            &call.required("name", args::name)?,
            call.optional("timeout", args::duration)?,
            call.context(),
        )?;
        call.rows().add(&[&status, &value]);
        Ok(())
    })
}
