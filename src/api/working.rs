//! What a worker calls.

use super::{args, waiting};
use crate::error::{Error, Result};
use crate::job::receipt::Receipt;
use crate::ops::ack;
use crate::ops::claim::{self, Claimed, Request};
use crate::ops::inspect::{self, Outcome};
use crate::ops::report::{self, Retry};
use crate::pg::call::{Call, export};
use crate::pg::varlena::{Json, LazyText};

const MAX_CLAIM: i64 = 10_000;
const MAX_ERROR_BYTES: u16 = 8192;

export!(
    queue_claim,
    queue_ack,
    queue_ack_many,
    queue_fail,
    queue_extend,
    queue_release,
    queue_expire_worker,
    queue_result,
    queue_depth,
);

fn queue_claim(call: &Call) -> Result<()> {
    call.as_owner(|| {
        call.needs_to_write(c"queue_claim()")?;
        let worker = call.required("worker", args::name)?;
        let n = call.required("n", args::count)?.min(MAX_CLAIM) as usize;
        let mut queues = vec![call.required("queue", args::queue)?];
        let lease = call.optional("lease", args::positive_duration)?;
        let wait = call.optional("wait", waiting::duration)?.flatten();
        for queue in call.optional("then_queues", args::array(args::queue))?.unwrap_or_default() {
            if !queues.contains(&queue) {
                queues.push(queue);
            }
        }

        let (mut rows, mut receipt) = (call.rows(), Vec::new());
        let mut hand_out = |job: Claimed| {
            job.receipt.write(&mut receipt);
            rows.add(&[
                &job.receipt.id,
                &receipt.as_slice(),
                &job.payload,
                &job.attempt,
                &job.max_attempts,
                &job.queue.name,
                &i32::from(job.priority),
                &job.group_key,
                &job.pushed_at,
                &job.lease_until,
            ]);
        };
        let request = Request { worker, n, queues, lease, will_wait: false };
        match wait.filter(|_| n > 0) {
            Some(wait) => waiting::for_jobs(request, wait, &mut hand_out),
            None => _ = claim::claim(&request, &mut hand_out),
        }
        Ok(())
    })
}

fn queue_ack(call: &Call) -> Result<bool> {
    call.as_owner(|| {
        call.needs_to_write(c"queue_ack()")?;
        let receipt = call.required("receipt", args::receipt)?;
        let result = call.optional("result", args::json)?;
        Ok(ack_unless_stale(call, vec![receipt], result)? == 1)
    })
}

fn queue_ack_many(call: &Call) -> Result<i32> {
    call.as_owner(|| {
        call.needs_to_write(c"queue_ack_many()")?;
        let receipts = call.optional("receipts", args::array(args::receipt))?.unwrap_or_default();
        Ok(ack_unless_stale(call, receipts, None)? as i32)
    })
}

/// Reads `if_stale`, and returns how many receipts held.
fn ack_unless_stale(call: &Call, receipts: Vec<Receipt>, result: Option<Json>) -> Result<usize> {
    let if_stale = call.required("if_stale", args::word(&["ignore", "error"]))?;
    let given = receipts.len();
    let held = ack::ack(receipts, result);
    if held < given && if_stale == "error" {
        let message = match given {
            1 => "the receipt is stale".to_owned(),
            _ => format!("{} of the {given} receipts are stale", given - held),
        };
        return Err(Error::wrong_state(message)
            .detail("A receipt no longer holds once it is used, or its job is claimed again or has finished.")
            .hint("If the job outlasted its lease, claim it for longer or call queue_extend."));
    }
    Ok(held)
}

fn queue_fail(call: &Call) -> Result<&'static str> {
    call.needs_to_write(c"queue_fail()")?;
    let receipt = call.required("receipt", args::receipt)?;
    let error =
        call.optional("error", args::any::<LazyText>)?.map(|error| error.cut(MAX_ERROR_BYTES));
    let retry_in = call.optional("retry_in", args::duration)?;
    let retry = match (call.required("outcome", args::word(&["retry", "dead"]))?, retry_in) {
        ("retry", retry_in) => retry_in.map_or(Retry::AfterBackoff, Retry::After),
        (_, None) => Retry::Never,
        (_, Some(_)) => {
            return Err(Error::invalid("retry_in must not be given with outcome => 'dead'"));
        }
    };
    Ok(report::fail(receipt, error, retry))
}

fn queue_extend(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_extend()")?;
    Ok(report::extend(
        call.required("receipt", args::receipt)?,
        call.required("lease", args::positive_duration)?,
    ))
}

fn queue_release(call: &Call) -> Result<bool> {
    call.needs_to_write(c"queue_release()")?;
    Ok(report::release(
        call.required("receipt", args::receipt)?,
        call.optional("delay", args::duration)?,
    ))
}

fn queue_expire_worker(call: &Call) -> Result<i32> {
    call.needs_to_write(c"queue_expire_worker()")?;
    Ok(report::expire_worker(&call.required("worker", args::name)?).try_into().unwrap_or(i32::MAX))
}

fn queue_result(call: &Call) -> Result<()> {
    let id = call.required("id", args::any)?;
    let wait = call.optional("wait", waiting::duration)?.flatten();
    let mut rows = call.rows();
    let mut add_row = |job: Outcome| rows.add(&[&job.state, &job.result, &job.error]);
    match wait {
        Some(wait) => waiting::for_result(id, wait, add_row),
        None => inspect::outcome(id, &mut add_row),
    }
    Ok(())
}

fn queue_depth(call: &Call) -> Result<i64> {
    Ok(inspect::depth(
        &call.required("queue", args::queue)?,
        call.optional("at_most", args::count)?,
    ))
}
