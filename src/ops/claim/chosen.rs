//! A claim of jobs that the caller chooses by id, under their queue's pause and limits.

use super::request::Request;
use crate::flow::groups::GroupAdmission;
use crate::flow::limits::Admission;
use crate::job::receipt::Receipt;
use crate::job::{Change, Job, State, aside, lock};
use crate::pg::{self, clock};

pub struct Chosen {
    /// In the order in which they were asked for.
    pub ids: Vec<i64>,
    /// Whether it wrote something that has to last.
    pub must_commit: bool,
}

/// `choose` asks for one job after another, and learns of each whether it got it.
pub fn claim_chosen(request: &Request, choose: impl FnOnce(&mut dyn FnMut(i64) -> bool)) -> Chosen {
    let (queue, worker, token) = (&request.queues[0], &request.worker, pg::random() as i64);
    let admission = Admission::for_claim(queue, worker, request.n, request.grace());
    let now = admission.now;
    let until = clock::after(now, request.lease.unwrap_or(admission.settings.lease));
    let mut groups = GroupAdmission::new(queue, &admission.settings);
    let is_ready = |job: &Job| {
        job.queue == *queue
            && job.state(now) == State::Ready
            && !job.has_expired(now)
            && aside::list::claim_again_at(job.id).is_none_or(|at| at <= now)
    };

    let mut chosen = Chosen { ids: Vec::new(), must_commit: admission.must_commit };
    let mut first_lease_end = until;
    choose(&mut |id| {
        let has_room = chosen.ids.len() < admission.room;
        let Some(job) = has_room.then(|| lock::available(vec![id], is_ready).0.pop()).flatten()
        else {
            return false;
        };
        let is_admitted = groups.admit(job.group_key.as_deref(), job.has_lease());
        let change = match is_admitted {
            true => Change::for_claim(&job, worker, token, (now, until)),
            false if job.has_lease() => Change::for_lapsed(&job),
            false => Change::HoldBack,
        };
        first_lease_end = first_lease_end.min(job.timeout.map_or(until, |timeout| now + timeout));
        // At once, since a user's trigger may refuse it, and the next choice depends on that.
        let is_taken = aside::write_all([(job, change)]).count() == 0 && is_admitted;
        chosen.ids.extend(is_taken.then_some(id));
        chosen.must_commit = true;
        is_taken
    });
    groups.close();
    admission.close(
        &Vec::from_iter(chosen.ids.iter().map(|&id| Receipt { id, token })),
        first_lease_end,
    );
    chosen
}
