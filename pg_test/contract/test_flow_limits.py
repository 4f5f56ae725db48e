"""Concurrency and rate limits, as one connection sees them."""

from datetime import timedelta

import pytest

SLOTS = pytest.mark.parametrize("limit", ["concurrency", "worker_concurrency"])


@SLOTS
def test_a_new_limit_counts_jobs_that_already_run(q, limit):
    q.push_many(9)
    running = q.claim(3)
    q.configure("default", **{limit: 2})
    for job, freed in zip(running, [0, 1, 1], strict=True):
        assert q.claim() == []
        q.ack(job.receipt)
        assert len(q.claim(9)) == freed


@SLOTS
def test_no_slot_leaks_while_a_limit_is_off(q, limit):
    q.push_many(9)
    q.configure("default", **{limit: 2})
    running = q.claim(9)
    q.configure("default", reset=[limit])
    assert q.ack_many([job.receipt for job in running]) == 2
    q.configure("default", **{limit: 2})
    assert len(q.claim(9)) == 2


@SLOTS
def test_a_slot_comes_back_when_its_job_stops_running(q, limit):
    q.configure("default", **{limit: 1})
    q.push_many(9)
    with q.db.transaction(force_rollback=True):
        q.take()
        assert q.claim() == []
    q.fail(q.take().receipt, retry_in="1 h")
    q.release(q.take().receipt, "1 h")
    q.take(lease="1 ms")
    assert len(q.claim(9, wait="30 s")) == 1


def test_a_slot_freed_in_a_transaction_can_be_used_in_it(q):
    q.configure("default", concurrency=1)
    q.push_many(3)
    job = q.take()
    with q.db.transaction():
        q.ack(job.receipt)
        q.ack(q.take().receipt)
        assert len(q.claim(9)) == 1


def test_extending_an_ended_lease_does_not_exceed_the_limit(q):
    q.configure("default", concurrency=1)
    q.push()
    late = q.take(lease="1 ms")
    q.await_chores(lambda: q.job(late.id).errors)
    q.push(priority=-1)
    q.take()
    q.extend(late.receipt, "1 h")
    assert len(q.view("jobs", state="running")) == 1


def test_the_rate_is_never_exceeded_and_tokens_keep_coming(q):
    limit, period = 5, timedelta(milliseconds=100)
    q.configure("default", rate_limit=limit, rate_period=period)
    q.push_many(25)
    claims = []
    while q.depth():
        claims.append((q.now(), len(q.claim(3, wait="30 s")), q.now()))
    for first, (start, _, _) in enumerate(claims):
        total = 0
        for _, count, end in claims[first:]:
            total += count
            assert count > 0
            assert total <= limit * (1 + (end - start) / period)


def test_idle_time_saves_up_no_more_than_one_burst(q):
    q.configure("default", rate_limit=2, rate_period="50 ms")
    q.push_many(20)
    q.claim(9)
    q.outlive(q.now() + timedelta(milliseconds=200))
    assert len(q.claim(20)) == 2


def test_only_jobs_handed_out_cost_tokens(q):
    q.configure("default", rate_limit=3, rate_period="1 h")
    assert q.claim(9) == []
    q.push()
    assert len(q.claim(9)) == 1
    q.push_many(9)
    with q.db.transaction(force_rollback=True):
        q.claim(9)
    assert len(q.claim(9)) == 2


def test_a_faster_rate_holds_at_once(q):
    q.configure("default", rate_limit=1, rate_period="100 years")
    q.push_many(2)
    q.take()
    q.configure("default", rate_period="10 ms")
    assert len(q.claim(wait="10 s")) == 1


def test_the_largest_limits_limit_nothing(q):
    most = 2**31 - 1
    limits = ["concurrency", "worker_concurrency", "group_concurrency", "rate_limit"]
    q.configure("default", **dict.fromkeys(limits, most), rate_period="1 us")
    ids = q.push_many(50, group_key="g")
    assert q.claim_ids(20) + q.claim_ids(99) == ids


def test_a_queue_named_twice_in_a_claim_gives_no_more(q):
    q.configure("default", concurrency=2)
    ids = q.push_many(5)
    assert q.claim_ids(then_queues=["default", "default"]) == ids[:2]
