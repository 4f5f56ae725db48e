//! `queue_rights`, and the private functions by which the views hide other queues' rows.

use super::args;
use crate::error::Result;
use crate::pg::call::{Call, export};
use crate::pg::released::{QUEUE_CLAIM, QUEUE_CONFIGURE, QUEUE_PUSH};
use crate::pg::support::Answer;
use crate::pg::view_filter::Request;
use crate::scope::Scope;
use crate::text::Text;

export!(queue_rights, queue_ext_watched, queue_ext_watched_support, queue_ext_before_all_support);

fn queue_rights(call: &Call) -> Result<Vec<Text>> {
    let queue = call.optional("queue", args::name)?;
    let holds = |scope: &Scope| queue.as_ref().map_or(!scope.is_empty(), |it| scope.covers(it));
    let all = [
        ("watch", call.watched(b"queue_jobs")),
        ("push", call.scope_of(&QUEUE_PUSH)?),
        ("work", call.scope_of(&QUEUE_CLAIM)?),
        ("admin", call.scope_of(&QUEUE_CONFIGURE)?),
    ];
    Ok(all.iter().filter(|(_, scope)| holds(scope)).map(|(it, _)| it.as_bytes().into()).collect())
}

fn queue_ext_watched(call: &Call) -> Result<Option<Vec<Text>>> {
    Ok(call.watched(&call.required("view", args::name)?).like_patterns())
}

fn queue_ext_watched_support(call: &Call) -> Result<Option<Answer>> {
    call.next()?.map(Request::fold_watched).transpose()
}

fn queue_ext_before_all_support(call: &Call) -> Result<Option<Answer>> {
    call.next()?.map(Request::put_before_all).transpose()
}
