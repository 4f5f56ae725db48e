"""Checkpoints outlive a job's attempts, and go when it is removed."""

import pytest
from psycopg.errors import ObjectNotInPrerequisiteState, ProgramLimitExceeded

from harness import Queue


def stored_rows(q):
    return q.value("SELECT count(*) FROM queue_ext.checkpoint")


def test_they_are_set_replaced_and_read(q):
    job = q.start_job()
    assert (q.checkpoints(job.id), q.checkpoints(job.id + 1)) == ({}, None)
    for name, value in [("a", 1), ("b", None), ("a", {"done": [2]})]:
        assert q.checkpoint(job, name, value)
    assert q.checkpoints(job.id) == {"a": {"done": [2]}, "b": None}
    assert q.job(job.id).lease_until == job.lease_until


ENDS_OF_AN_ATTEMPT = {
    "fail": lambda q, job: q.fail(job.receipt, retry_in="0"),
    "release": lambda q, job: q.release(job.receipt),
    "lapse": lambda q, job: q.extend(job.receipt, "1 us"),
    "crash": lambda q, job: q.expire_worker("w"),
    "death": lambda q, job: (q.fail(job.receipt, outcome="dead"), q.retry(job.id)),
    "cancel": lambda q, job: (q.cancel(job.id), q.retry(job.id)),
}


@pytest.mark.parametrize("end", ENDS_OF_AN_ATTEMPT)
def test_the_next_attempt_gets_them(q, end):
    q.push()
    (job,) = q.next()
    assert job.checkpoints is None
    q.checkpoint(job, "step", 1)
    ENDS_OF_AN_ATTEMPT[end](q, job)
    assert q.await_job().checkpoints == {"step": 1}
    assert not q.checkpoint(job, "step", 2)
    assert q.checkpoints(job.id) == {"step": 1}


def test_each_job_of_a_batch_gets_its_own(q):
    q.push_many(4)
    for job in q.claim(4):
        if job.payload % 2:
            q.checkpoint(job, "n", job.payload)
        q.release(job.receipt)
    assert [job.checkpoints for job in q.next(n=4)] == [None, {"n": 1}, None, {"n": 3}]


def test_a_rollback_takes_one_back(q):
    job = q.start_job()
    with q.db.transaction():
        with q.db.transaction(force_rollback=True):
            q.checkpoint(job, "undone")
        q.checkpoint(job, "kept")
    q.release(job.receipt)
    assert q.await_job().checkpoints == {"kept": True}


REMOVALS = {
    "ack": lambda q, job: q.ack(job.receipt),
    "next": lambda q, job: q.next(job),
    "delete": lambda q, job: q.delete(job.id),
    "purge": lambda q, job: q.purge("default", "all"),
    "retention": lambda q, job: (q.cancel(job.id), q.configure("default", keep_results="0")),
}


@pytest.mark.parametrize("removal", REMOVALS)
@pytest.mark.parametrize("by", ["worker", "signal", "signal in the same transaction"])
def test_they_go_with_their_job(q, removal, by):
    job = q.start_job()
    q.begin()
    assert q.checkpoint(job, "a") if by == "worker" else q.signal(job.id, "a")
    if by != "signal in the same transaction":
        q.run("COMMIT AND CHAIN")
    REMOVALS[removal](q, job)
    q.commit()
    q.await_chores(lambda: q.count() == stored_rows(q) == 0)


def test_a_job_that_is_kept_keeps_them(q):
    job = q.start_job()
    q.checkpoint(job, "progress", 100)
    q.ack(job.receipt, "1")
    assert q.checkpoints(job.id) == {"progress": 100}


@pytest.mark.parametrize("by", ["worker", "signal", "await"])
def test_replace_leaves_a_job_that_has_begun_its_work(q, by):
    q.begin()
    job = q.start_job(dedupe_key="k")
    if by == "await":
        q.wait_for(job, "a")
    else:
        assert q.checkpoint(job, "a") if by == "worker" else q.signal(job.id, "a")
        q.release(job.receipt)
    assert q.push(dedupe_key="k") == job.id
    assert q.push("new", dedupe_key="k", on_duplicate="replace") != job.id
    assert q.job(job.id).payload == "job"


def test_a_worker_cannot_set_a_name_that_was_signalled_or_timed_out(q):
    job = q.start_job()
    q.signal(job.id, "signalled", 1)
    for name in ["timed out", "overdue"]:
        q.wait_for(job, name, "0")
        job = q.await_job()
    assert q.wait_for(job, "timed out") == ("timed_out", None)
    for name, why in [("signalled", "signal"), ("timed out", "timed out"), ("overdue", "timed")]:
        with pytest.raises(ObjectNotInPrerequisiteState, match=why):
            q.checkpoint(job, name)
    assert q.checkpoints(job.id) == {"signalled": 1}


def test_a_job_has_at_most_a_thousand_names(q):
    job = q.start_job()
    q.wait_for(job, "awaited")
    q.cancel(job.id)
    q.retry(job.id)
    job = q.take()
    q.run("SELECT queue_checkpoint(%s, n::text, '1') FROM generate_series(1, 999) n", job.receipt)
    for add in [q.checkpoint, q.wait_for, lambda job, name: q.signal(job.id, name)]:
        with pytest.raises(ProgramLimitExceeded, match="1000 checkpoints"):
            add(job, "one more")
    assert q.checkpoint(job, "999", 2)
    assert q.signal(job.id, "awaited")
    assert len(q.checkpoints(job.id)) == 1000


@pytest.mark.preload_only
def test_they_have_at_most_16_mib_in_all(q):
    job, large = q.start_job(), "x" * (9 << 20)
    assert q.checkpoint(job, "a", large)
    assert q.checkpoint(job, "a", large + "y")
    for add in [q.checkpoint, lambda job, *rest: q.signal(job.id, *rest)]:
        with pytest.raises(ProgramLimitExceeded, match="value"):
            add(job, "b", large)
    assert q.checkpoint(job, "a", "small")
    assert q.signal(job.id, "b", large)


@pytest.mark.parametrize(("opening", "closing"), ["[]", ('[1, {"a": ', "}]")])
def test_no_value_is_nested_too_deep_for_a_claim(q, opening, closing):
    job, times = q.start_job(), 256 // len(closing)
    deepest = opening * times + "0" + closing * times
    for function, whose in [("checkpoint", job.receipt), ("signal", job.id)]:
        with pytest.raises(ProgramLimitExceeded, match="value"):
            q.call(function, whose, function, f"[{deepest}]")
        q.call(function, whose, function, deepest)
    q.release(job.receipt)
    q.run("SET max_stack_depth = '200 kB'")
    assert list(q.await_job().checkpoints) == ["signal", "checkpoint"]


def test_the_limits_count_what_an_open_transaction_has_set(q, connect):
    job, signaller = q.start_job(), Queue(connect())
    q.run("SELECT queue_checkpoint(%s, n::text, '1') FROM generate_series(1, 999) n", job.receipt)
    with signaller.db.transaction(force_rollback=True):
        assert signaller.signal(job.id, "last")
        with pytest.raises(ProgramLimitExceeded):
            q.checkpoint(job, "one more")
    assert q.checkpoint(job, "one more")
