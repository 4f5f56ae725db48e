//! `read`, the grouped reads, their forms that poll, and `pop`.

use std::time::Duration;

use super::args::{QueueName, add_record};
use crate::api::waiting;
use crate::error::{Error, Result};
use crate::ops::claim::{self, Candidate, Claimed, Filter, Request};
use crate::ops::pgmq::groups::{self, Order};
use crate::ops::pgmq::{messages, queues};
use crate::pg::call::{Call, export};
use crate::pg::released::{QUEUE_ACK_MANY, QUEUE_CLAIM};
use crate::pg::varlena::Json;
use crate::pg::xact;
use crate::scope::Scope;
use crate::shared::queue_key::QueueKey;
use crate::text::Text;
use crate::time::Interval;

export!(
    queue_ext_pgmq_read,
    queue_ext_pgmq_read_grouped,
    queue_ext_pgmq_read_grouped_rr,
    queue_ext_pgmq_read_grouped_head,
    queue_ext_pgmq_pop,
);

/// The arguments up to `poll_interval_ms`.
struct Read<'a> {
    name: QueueName<'a>,
    vt: Option<i32>,
    qty: Option<i32>,
    /// For how long, and how often. Without a limit, for longer than any connection lasts.
    poll: Option<(Duration, Duration)>,
}

impl<'a> Read<'a> {
    fn of(call: &'a Call) -> Result<Self> {
        let (name, vt, qty) = (QueueName::read(call)?, call.next()?, call.next()?);
        let poll = call.next_if::<usize>().map(|seconds| {
            let millis = call.next_if::<usize>().flatten().unwrap_or(0);
            let seconds = seconds.map_or(u32::MAX.into(), |it| it as u64);
            (Duration::from_secs(seconds), Duration::from_millis(millis as u64))
        });
        Ok(Self { name, vt, qty, poll })
    }

    /// A poll that has no time does not look even once.
    fn is_over_at_once(&self) -> bool {
        self.poll.is_some_and(|(duration, _)| duration.is_zero())
    }

    fn request(&self, scope: &Scope, qty: Option<i32>) -> Result<Request<'static>> {
        let queue = self.name.key(scope)?;
        // A call that sleeps holds no lock.
        if self.poll.is_some() { queues::find(&queue) } else { queues::lock(&queue) }?;
        let request = request(queue, scope, qty)?;
        Ok(Request { lease: self.vt.map(Interval::seconds), ..request })
    }

    /// A NULL for `vt` is an error only once there is a message to give it to.
    fn check_vt(&self, has_read_any: bool) -> Result<()> {
        match self.vt {
            None if has_read_any => Err(Error::null_column("vt must not be NULL")),
            _ => Ok(()),
        }
    }

    /// For a `look` that returns whether it wrote anything.
    fn choosily(&self, queue: &QueueKey, mut look: impl FnMut() -> bool) {
        match self.poll {
            Some(poll) => waiting::for_chosen_jobs(queue, poll, look),
            None => _ = look(),
        }
    }
}

/// With no `qty`, all.
fn how_many(qty: Option<i32>) -> Result<usize> {
    let n = usize::try_from(qty.unwrap_or(i32::MAX));
    n.map_err(|_| Error::negative_limit("qty must not be negative"))
}

fn request(queue: QueueKey, scope: &Scope, qty: Option<i32>) -> Result<Request<'static>> {
    thread_local! {
        static WORKER: Text = format!("pgmq-{}", std::process::id()).as_bytes().into();
    }
    Ok(Request::new(WORKER.with(Text::clone), how_many(qty)?, queue, scope))
}

fn queue_ext_pgmq_read(call: &Call) -> Result<()> {
    call.following(&QUEUE_CLAIM, |scope| {
        call.needs_to_write(c"pgmq.read()")?;
        let (read, mut rows) = (Read::of(call)?, call.rows());
        if read.is_over_at_once() {
            read.name.key(scope).iter().for_each(queues::check_name);
            return Ok(());
        }
        let condition = call.next::<Json>()?.filter(|it| !it.root().is_empty_object());
        let filter = condition.map(|it| move |_, job: &Candidate| messages::contains(job, it));
        let filter = filter.as_ref().map(|it| it as Filter);
        let request = Request { filter, ..read.request(scope, read.qty)? };

        let mut has_read_any = false;
        let mut hand_out = |job: Claimed| {
            has_read_any = true;
            add_record(&mut rows, job.into());
        };
        // One that cannot take just any job must not be woken in the place of one that can.
        let takes_any = filter.is_none() && request.n > 0 && xact::is_read_committed();
        match read.poll {
            Some((duration, _)) if takes_any => waiting::for_jobs(request, duration, &mut hand_out),
            _ => read.choosily(&request.queues[0], || {
                let outcome = claim::claim(&request, &mut hand_out);
                outcome.claimed > 0 || outcome.must_commit
            }),
        }
        read.check_vt(has_read_any)
    })
}

fn queue_ext_pgmq_read_grouped(call: &Call) -> Result<()> {
    read_in_groups(call, Order::GroupByGroup)
}

fn queue_ext_pgmq_read_grouped_rr(call: &Call) -> Result<()> {
    read_in_groups(call, Order::RoundRobin)
}

fn queue_ext_pgmq_read_grouped_head(call: &Call) -> Result<()> {
    read_in_groups(call, Order::HeadsOnly)
}

fn read_in_groups(call: &Call, order: Order) -> Result<()> {
    call.following(&QUEUE_CLAIM, |scope| {
        call.needs_to_write(c"a grouped read")?;
        let (read, mut rows, mut ids) = (Read::of(call)?, call.rows(), Vec::new());
        if read.is_over_at_once() {
            return Ok(());
        }
        // pgmq's three differ in what they make of a `qty` that is NULL or negative.
        let qty = match order {
            Order::GroupByGroup => Some(read.qty.map_or(0, i32::saturating_abs)),
            Order::RoundRobin => read.qty.max(Some(0)),
            Order::HeadsOnly => read.qty,
        };
        let request = read.request(scope, qty)?;
        read.choosily(&request.queues[0], || {
            let chosen = groups::read(&request, order);
            ids = chosen.ids;
            chosen.must_commit
        });
        if !ids.is_empty() {
            how_many(read.qty)?;
        }
        messages::each(&ids, |record| add_record(&mut rows, record));
        read.check_vt(!ids.is_empty())
    })
}

fn queue_ext_pgmq_pop(call: &Call) -> Result<()> {
    call.following(&QUEUE_CLAIM, |scope| {
        call.needs_to_write(c"pgmq.pop()")?;
        let scope = &scope.clone().and(call.needs_right(&QUEUE_ACK_MANY)?);
        let queue = QueueName::read(call)?.key(scope)?;
        queues::lock(&queue)?;
        let request = request(queue, scope, call.next()?)?;
        let mut rows = call.rows();
        messages::pop(request, |record| add_record(&mut rows, record));
        Ok(())
    })
}
