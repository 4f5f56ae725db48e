"""Whatever gives a waiting claim something to hand out wakes it."""

from collections.abc import Callable

import pytest

from harness import Queue, ids
from pg_test.concurrency.backends import PATIENCE
from pg_test.concurrency.waiters import assert_woken, sleeping_claim

# Each event sets the scene on an empty queue. It returns the id of the job that the waiter is to
# get, and the action that makes that job claimable.
Scene = tuple[int, Callable[[], object]]
EVENTS: dict[str, Callable[[Queue], Scene]] = {}

SOON = "250 ms"


def event(function):
    EVENTS[function.__name__] = function
    return function


def time_passes():
    pass


@event
def push_commits(other):
    other.begin()
    return other.push(), other.commit


@event
def push_with_a_new_priority_commits(other):
    other.configure(other.queue, buckets=4)
    other.ack_all(other.start_job())
    other.begin()
    return other.push(priority=7), other.commit


@event
def job_falls_due(other):
    return other.push(delay=SOON), time_passes


@event
def delayed_push_commits_and_falls_due(other):
    other.push(delay="1 day")
    other.begin()
    return other.push(delay=SOON), other.commit


@event
def group_is_resumed(other):
    other.configure_group(other.queue, "g", paused=True)
    return other.push(group_key="g"), lambda: other.configure_group(other.queue, "g", paused=False)


@event
def all_groups_are_resumed(other):
    other.configure_group(other.queue, "", paused=True)
    return other.push(group_key="g"), lambda: other.configure_group(other.queue, "", paused=False)


def throttled(other, period):
    other.configure_group(other.queue, "g", concurrency=5, rate_limit=1, rate_period=period)
    other.start_job(group_key="g")
    return other.push(group_key="g")


@event
def group_gets_a_token(other):
    return throttled(other, SOON), time_passes


@event
def groups_rate_is_raised(other):
    return throttled(other, "1 h"), lambda: other.configure_group(other.queue, "g", rate_limit=2)


@event
def lease_ends(other):
    other.push()
    [job] = other.claim(lease=SOON)
    return job.id, time_passes


@event
def lease_is_cut_short(other):
    job = other.start_job()
    return job.id, lambda: other.extend(job.receipt, "50 ms")


@event
def worker_is_expired(other):
    return other.start_job().id, lambda: other.expire_worker("w")


@event
def claim_rolls_back(other):
    id = other.push()
    other.begin()
    other.claim()
    return id, other.rollback


@event
def job_is_released(other):
    job = other.start_job()
    return job.id, lambda: other.release(job.receipt)


@event
def retry_falls_due(other):
    job = other.start_job()
    return job.id, lambda: other.fail(job.receipt, retry_in="50 ms")


@event
def scheduled_job_is_brought_forward(other):
    id = other.push(delay="1 day")
    return id, lambda: other.retry(id)


@event
def reply_is_sent(other):
    elsewhere = f"{other.queue} requests"
    other.push(queue=elsewhere, reply_to=other.queue)
    [request] = other.claim(queue=elsewhere)
    other.begin()
    other.ack_all(request)
    return other.value("SELECT id FROM queue_jobs WHERE queue = %s", other.queue), other.commit


@event
def dependency_is_done(other):
    job = other.start_job()
    return other.push(depends_on=[job.id]), lambda: other.ack_all(job)


@event
def turn_passes(other):
    job = other.start_job(group_key="g")
    return other.push(group_key="g"), lambda: other.ack_all(job)


@event
def group_concurrency_is_raised(other):
    other.start_job(group_key="g")
    return other.push(group_key="g"), lambda: other.configure(other.queue, group_concurrency=2)


@event
def loose_job_falls_due(other):
    other.configure(other.queue, group_order="loose")
    return other.push(group_key="g", delay=SOON), time_passes


def at_the_limit(other, **limit):
    """Returns the job that uses the limit up, and the id of one that is held back."""
    other.configure(other.queue, **limit)
    return other.start_job(), other.push()


@event
def slot_is_freed_by_an_ack(other):
    job, held_back = at_the_limit(other, concurrency=1)
    return held_back, lambda: other.ack_all(job)


@event
def slot_is_freed_by_a_failure(other):
    job, held_back = at_the_limit(other, concurrency=1)
    return held_back, lambda: other.fail(job.receipt, outcome="dead")


@event
def slot_is_freed_by_a_delete(other):
    job, held_back = at_the_limit(other, concurrency=1)
    return held_back, lambda: other.delete(job.id)


@event
def slot_is_freed_by_a_lease_end(other):
    other.configure(other.queue, concurrency=1, lease=SOON)
    other.start_job(max_attempts=1)
    other.configure(other.queue, reset=["lease"])
    return other.push(), time_passes


@event
def slot_is_freed_by_a_rollback(other):
    other.configure(other.queue, concurrency=1)
    held_back = other.push()
    other.begin()
    other.start_job(priority=-1)
    return held_back, other.rollback


@event
def worker_slot_is_freed(other):
    job, held_back = at_the_limit(other, worker_concurrency=1)
    return held_back, lambda: other.ack_all(job)


@event
def limit_is_raised(other):
    _, held_back = at_the_limit(other, concurrency=1)
    return held_back, lambda: other.configure(other.queue, concurrency=2)


@event
def limit_is_reset(other):
    _, held_back = at_the_limit(other, rate_limit=1, rate_period="1 day")
    return held_back, lambda: other.configure(other.queue, reset=["rate_limit"])


@event
def token_comes_due(other):
    _, held_back = at_the_limit(other, rate_limit=1, rate_period=SOON)
    return held_back, time_passes


@event
def queue_resumes(other):
    other.pause(other.queue)
    return other.push(), lambda: other.resume(other.queue)


@pytest.mark.parametrize("name", EVENTS)
def test_claim_is_woken_when(clients, name):
    other, waiter = both = clients(2)

    def scenario():
        expected, act = EVENTS[name](other)
        claim = sleeping_claim(other, waiter)
        act()
        assert ids(claim.result(PATIENCE)) == [expected]

    assert_woken(both, scenario)


def test_claim_is_woken_for_its_then_queues(clients):
    producer, waiter = both = clients(2)

    def scenario():
        claim = sleeping_claim(
            producer, waiter, queue="first", then_queues=["second", waiter.queue]
        )
        id = producer.push()
        assert ids(claim.result(PATIENCE)) == [id]

    assert_woken(both, scenario)
