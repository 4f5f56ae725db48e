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

    let (mut ids, mut changes, mut first_lease_end) = (Vec::new(), Vec::new(), until);
    choose(&mut |id| {
        let locked =
            (ids.len() < admission.room).then(|| lock::available(vec![id], is_ready).0.pop());
        let Some(job) = locked.flatten() else { return false };
        let is_admitted = groups.admit(job.group_key.as_deref(), job.has_lease());
        let change = match is_admitted {
            true => Change::for_claim(&job, worker, token, (now, until)),
            false if job.has_lease() => Change::for_lapsed(&job),
            false => Change::HoldBack,
        };
        ids.extend(is_admitted.then_some(id));
        first_lease_end = first_lease_end.min(job.timeout.map_or(until, |timeout| now + timeout));
        changes.push((job, change));
        is_admitted
    });
    groups.close();

    let must_commit = admission.must_commit || !changes.is_empty();
    let refused = aside::write_all(changes);
    ids.retain(|id| !refused.dead.contains(id) && !refused.passed_over.contains(id));
    admission.close(&Vec::from_iter(ids.iter().map(|&id| Receipt { id, token })), first_lease_end);
    Chosen { ids, must_commit }
}
