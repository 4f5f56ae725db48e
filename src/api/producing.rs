//! `queue_push` and `queue_push_many`.

use super::args::{self, Arg, MAX_JSON_BYTES};
use crate::error::{Error, Result};
use crate::flow::dedupe::OnDuplicate;
use crate::job::insert::NewJob;
use crate::job::sequence::Sequence;
use crate::ops::push;
use crate::pg::call::{Call, export};
use crate::pg::clock;
use crate::pg::varlena::Json;

const MAX_PAYLOADS: usize = 100_000;

export!(queue_push, queue_push_many);

fn queue_push(call: &Call) -> Result<i64> {
    call.as_owner(|| {
        call.needs_to_write(c"queue_push()")?;
        let payload = call.required("payload", args::json)?;
        let mut job = leading_options(call)?;
        job.dedupe_key = call.optional("dedupe_key", args::key)?;
        let on_duplicate = match call.required("on_duplicate", args::word(&["keep", "replace"]))? {
            "keep" => OnDuplicate::Keep,
            _ if job.dedupe_key.is_some() => OnDuplicate::Replace,
            _ => return Err(Error::invalid("on_duplicate => 'replace' needs a dedupe_key")),
        };
        trailing_options(call, &mut job)?;
        Ok(push::one(&job, payload, on_duplicate))
    })
}

fn queue_push_many(call: &Call) -> Result<()> {
    call.as_owner(|| {
        call.needs_to_write(c"queue_push_many()")?;
        let (payloads, count) = call.required("payloads", payloads)?;
        let mut job = leading_options(call)?;
        trailing_options(call, &mut job)?;
        let mut rows = call.rows();
        push::many(&job, payloads, count).iter().for_each(|id| rows.add(&[id]));
        Ok(())
    })
}

fn payloads(arg: Arg<Json>) -> Result<(Json, usize)> {
    let count = arg
        .value
        .array_len()
        .ok_or_else(|| arg.invalid("be a JSON array").hint("For one job, use queue_push."))?;
    arg.limit(count, MAX_PAYLOADS, " elements")?;
    if arg.value.size() > MAX_JSON_BYTES {
        let element = Arg { name: "each payload in payloads", value: () };
        element.limit(push::largest_element(arg.value), MAX_JSON_BYTES, " bytes")?;
    }
    Ok((arg.value, count))
}

/// The arguments from `queue` to `parent_id`.
fn leading_options(call: &Call) -> Result<NewJob> {
    let now = clock::now();
    let plain = NewJob::plain(
        call.required("queue", args::queue)?,
        call.required("priority", args::priority)?,
        now,
    );
    let run_at =
        match (call.optional("run_at", args::time)?, call.optional("delay", args::duration)?) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("run_at and delay must not both be given"));
            }
            (run_at, delay) => {
                run_at.or(delay.map(|delay| clock::after(now, delay))).unwrap_or(now)
            }
        };
    Ok(NewJob {
        run_at,
        max_attempts: call.optional("max_attempts", args::positive)?,
        reply_to: call.optional("reply_to", args::name)?,
        parent_id: call.optional("parent_id", args::any)?,
        ..plain
    })
}

fn trailing_options(call: &Call, job: &mut NewJob) -> Result<()> {
    job.group_key = call.optional("group_key", args::key)?;
    job.depends_on = call.optional("depends_on", args::array(args::any::<i64>))?;
    if let Some(ids) = &job.depends_on {
        let issued = 1..=Sequence::JobId.last_taken();
        if let Some(id) = ids.iter().find(|id| !issued.contains(id)) {
            return Err(Error::invalid("depends_on must hold only ids that a push returned")
                .detail(format!("The id {id} was never issued.")));
        }
    }
    Ok(())
}
