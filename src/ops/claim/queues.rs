//! A claim as a whole: each of its queues in turn, as far as that queue's limits allow.

use super::batch::{self, Taken};
use super::request::{Claimed, Request};
use crate::flow::limits::Admission;
use crate::flow::{dedupe, dependencies, groups, leftovers, signals};
use crate::shared;
use crate::shared::queue_key::QueueKey;
use crate::time::Time;
use crate::txn::commit_work::Adoption;
use crate::txn::prepared;

#[derive(Default)]
pub struct Outcome {
    pub claimed: usize,
    /// Whether it wrote something that has to last though it claimed nothing, such as a job's death.
    pub must_commit: bool,
    /// Whether its commit will settle dependencies or signals that no background worker is there for.
    pub adopts_leftovers: bool,
    /// Whether `worker_concurrency` stood in its way.
    pub is_at_own_limit: bool,
    /// For each queue that it looked at, when that may have more.
    pub due_times: Vec<Time>,
    /// For a claim that may wait: the queues that it left at their `concurrency`, and until when.
    pub full: Vec<(QueueKey, Time)>,
}

pub fn claim(request: &Request, hand_out: &mut dyn FnMut(Claimed)) -> Outcome {
    prepared::resolve();
    dedupe::refile();
    if request.sees_own_work && request.n > 0 {
        dependencies::release_early(&request.queues, request.n, &request.scope);
    }
    let mut outcome = Outcome::default();
    for queue in &request.queues {
        let wanted = request.n - outcome.claimed;
        if wanted == 0 {
            break;
        }
        if request.sees_own_work {
            groups::settle_own(queue, wanted);
        }
        let admission = Admission::for_claim(queue, &request.worker, wanted, request.grace());
        let Taken { receipts, must_commit, mut due, first_lease_end } =
            batch::take(queue, request, &admission, hand_out);

        if request.will_wait {
            let known = shared::with_queue(queue, |partition| {
                partition.registry.next_due(queue, admission.now)
            })
            .flatten();
            due = admission.due.unwrap_or(known.map_or(due, |known| known.min(due)));
            let full_until = admission.full_until(receipts.len(), first_lease_end);
            outcome.full.extend(full_until.map(|until| (queue.clone(), until)));
        }
        outcome.claimed += receipts.len();
        outcome.must_commit |= must_commit || admission.must_commit;
        outcome.is_at_own_limit |= admission.is_at_own_limit();
        outcome.due_times.push(due);
        admission.close(&receipts, first_lease_end);
    }
    if outcome.claimed < request.n
        && !shared::exists()
        && leftovers::adopt_at_commit(Adoption::Batch) > 0
    {
        outcome.adopts_leftovers = leftovers::has_dependencies() || signals::can_be_settled();
    }
    outcome
}
