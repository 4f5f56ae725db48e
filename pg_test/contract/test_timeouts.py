"""A job's `timeout` ends an attempt however often its lease is renewed."""

from datetime import timedelta

import pytest

from harness import wait_until

HOUR = timedelta(hours=1)


def timed_out_job(q, **options):
    """It was claimed as a worker for 0.1.0 would, with a lease that is far longer."""
    q.push_job(timeout="1 ms", **options)
    job = q.take(lease="1 h")
    q.outlive(job.lease_until)
    return job


def test_no_lease_reaches_past_the_timeout(q):
    job_id, other = q.push_job(timeout="1 h"), q.push()
    job, unbounded = q.claim(2, lease="2 h")
    end = q.job(job_id).started_at + HOUR
    assert (job.lease_until, unbounded.lease_until) == (end, q.job(other).started_at + 2 * HOUR)
    assert q.extend(job.receipt, "1 min")
    assert q.job(job_id).lease_until < end
    assert q.extend(job.receipt, "3 h")
    assert q.job(job_id).lease_until == end
    assert q.ack(job.receipt)


def test_each_attempt_has_the_whole_timeout(q):
    job_id = q.push_job(timeout="1 h")
    q.outlive(q.take(lease="1 us").lease_until)
    first_start = q.job(job_id).started_at
    again = q.await_job(lease="2 h")
    assert again.lease_until == q.job(job_id).started_at + HOUR > first_start + HOUR
    assert q.job(job_id).error == "lease expired"


STALE_ANSWERS = {
    "ack": (lambda q, job: q.ack(job.receipt), False),
    "ack with a result": (lambda q, job: q.ack(job.receipt, "1"), False),
    "ack_many": (lambda q, job: q.ack_many([job.receipt]), 0),
    "fail": (lambda q, job: q.fail(job.receipt), "stale"),
    "extend": (lambda q, job: q.extend(job.receipt, "1 h"), False),
    "release": (lambda q, job: q.release(job.receipt), False),
    "heartbeat": (lambda q, job: q.heartbeat(job), ["timed_out"]),
    "checkpoint": (lambda q, job: q.checkpoint(job, "step"), False),
    "await": (lambda q, job: q.wait_for(job, "go"), ("stale", None)),
}


def test_the_receipt_is_stale_from_then_on(q):
    def assert_stale():
        for name, (call, answer) in STALE_ANSWERS.items():
            assert call(q, job) == answer, name

    q.configure("default", backoff="1 h")
    with q.db.transaction():  # Nobody can act on it yet.
        job = timed_out_job(q)
        assert_stale()
    q.await_chores(lambda: q.state(job.id) == "scheduled")
    assert_stale()


def test_the_receipt_of_a_job_that_was_put_back_ends_with_the_timeout_too(q):
    q.begin()
    q.push_job(timeout="300 ms")
    job = q.take(lease="1 us")
    q.maintain()
    q.outlive(q.job(job.id).started_at + timedelta(milliseconds=300))
    assert (q.heartbeat(job), q.ack(job.receipt)) == (["timed_out"], False)
    assert q.job(job.id).error == "lease expired"


ENDERS = {
    "a chore": lambda q, job: q.await_chores(lambda: q.state(job.id) != "running"),
    "a claim": lambda q, job: wait_until(lambda: not q.claim() and q.state(job.id) != "running"),
    "queue_expire_worker": lambda q, job: q.expire_worker("w"),
}


@pytest.mark.parametrize("ender", ENDERS)
@pytest.mark.parametrize("limit", [{}, {"concurrency": 1}], ids=["free", "limited"])
def test_the_attempt_fails_and_backs_off_from_that_moment(q, ender, limit):
    q.configure("default", backoff="1 h", **limit)
    if ender == "queue_expire_worker":
        q.begin()
    job = timed_out_job(q)
    ENDERS[ender](q, job)
    stored = q.job(job.id)
    assert (stored.state, stored.attempt, stored.last_worker) == ("scheduled", 1, "w")
    assert [(entry["error"], entry["worker"]) for entry in stored.errors] == [("timed out", "w")]
    assert 0.8 * HOUR <= stored.run_at - job.lease_until <= HOUR


@pytest.mark.plain_only
def test_one_claim_ends_the_attempt_and_begins_the_next_if_there_is_no_backoff(q):
    q.configure("default", backoff="0")
    job = timed_out_job(q)
    assert (q.state(job.id), q.depth()) == ("running", 0)
    assert q.take().attempt == 2
    assert q.heartbeat(job) == ["timed_out"]


def test_after_the_last_attempt_it_is_dead_and_replies(q):
    job = timed_out_job(q, max_attempts=1, reply_to="replies")
    q.await_chores(lambda: q.state(job.id) == "dead")
    assert q.outcome(job.id) == ("dead", None, "timed out")
    assert q.take(queue="replies").payload["error"] == "timed out"
    assert q.heartbeat(job) == ["timed_out"]
    assert q.retry(job.id)
    assert q.heartbeat(job) == ["stale"]


def test_a_waiting_claim_gets_the_slot_of_a_job_that_times_out(q):
    q.configure("default", concurrency=1, backoff="1 h")
    q.push_job(timeout="200 ms")
    behind = q.push()
    q.take(lease="1 h")
    assert q.await_job(wait="20 s").id == behind
