//! What the functions in SQL leave to the library, since it takes the owner's rights. They have checked
//! the arguments for pgmq's errors; these check the caller's rights.

use super::args::QueueName;
use crate::api::{args, topics};
use crate::error::Result;
use crate::ops::admin;
use crate::ops::pgmq::queues::{self, Name};
use crate::pg::call::{Call, export};
use crate::pg::released::{QUEUE_CONFIGURE, QUEUE_DELETE, QUEUE_RESULT, Released};
use crate::scope::Scope;

export!(
    queue_ext_pgmq_create,
    queue_ext_pgmq_drop,
    queue_ext_pgmq_purge,
    queue_ext_pgmq_bind,
    queue_ext_pgmq_unbind,
    queue_ext_pgmq_set_notifications,
    queue_ext_pgmq_counts,
);

/// For a function that changes the queue which its first argument names.
fn administer<T>(
    call: &Call,
    right: &Released,
    work: impl FnOnce(&Name, &Scope) -> Result<T>,
) -> Result<T> {
    call.following(right, |scope| {
        call.needs_to_write(c"a change of a queue")?;
        work(&QueueName::read(call)?.both_spellings(scope)?, scope)
    })
}

fn queue_ext_pgmq_create(call: &Call) -> Result<()> {
    administer(call, &QUEUE_CONFIGURE, |name, _| {
        let is_partitioned = call.required("is_partitioned", args::any)?;
        call.required("is_unlogged", args::any).map(|it| queues::create(name, is_partitioned, it))
    })
}

fn queue_ext_pgmq_drop(call: &Call) -> Result<bool> {
    administer(call, &QUEUE_DELETE, |name, scope| Ok(queues::drop(name, scope)))
}

fn queue_ext_pgmq_purge(call: &Call) -> Result<i64> {
    administer(call, &QUEUE_DELETE, |name, _| {
        queues::lock(&name.key).map(|_| admin::purge_unfinished(&name.key) as i64)
    })
}

fn queue_ext_pgmq_bind(call: &Call) -> Result<()> {
    administer(call, &QUEUE_CONFIGURE, |name, scope| {
        let pattern = call.required("pattern", args::name)?;
        topics::check_may_subscribe(call, scope, &pattern)?;
        queues::bind(&pattern, name)
    })
}

fn queue_ext_pgmq_unbind(call: &Call) -> Result<bool> {
    administer(call, &QUEUE_CONFIGURE, |name, _| {
        call.required("pattern", args::any).map(|pattern| queues::unbind(&pattern, name))
    })
}

fn queue_ext_pgmq_set_notifications(call: &Call) -> Result<()> {
    administer(call, &QUEUE_CONFIGURE, |name, _| {
        queues::set_notifications(name, call.next()?, call.next()?)
    })
}

fn queue_ext_pgmq_counts(call: &Call) -> Result<()> {
    call.following(&QUEUE_RESULT, |scope| {
        let it = queues::counts(&QueueName::read(call)?.key(scope)?)?;
        call.rows().add(&[&it.length, &it.visible, &it.total, &it.newest_age, &it.oldest_age]);
        Ok(())
    })
}
