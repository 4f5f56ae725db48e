"""Whose turn it is within a group."""

import pytest

ENDINGS = {
    "ack": lambda q, job: q.ack(job.receipt),
    "ack with a result": lambda q, job: q.ack(job.receipt, "1"),
    "ack_many": lambda q, job: q.ack_many([job.receipt]),
    "last failure": lambda q, job: q.fail(job.receipt),
    "last lease": lambda q, job: q.extend(job.receipt, "1 ms"),
    "crashed worker": lambda q, job: q.expire_worker("w"),
    "cancel": lambda q, job: q.cancel(job.id),
    "delete": lambda q, job: q.delete(job.id),
    "purge": lambda q, job: q.purge(job.queue, "running"),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("scarce", ["turn", "concurrency", "worker_concurrency"])
def test_however_a_job_ends_the_next_one_gets_its_place(shared_q, ending, scarce):
    q, queue = shared_q, f"{scarce} after {ending}"
    if scarce != "turn":
        q.configure(queue, **{scarce: 1})
    ids = q.push_many(3, queue=queue, max_attempts=1, group_key="g" if scarce == "turn" else None)
    (job,) = q.claim(9, queue=queue)
    with q.db.transaction(force_rollback=True):
        assert ENDINGS[ending](q, job)
    assert q.claim(queue=queue) == []
    assert ENDINGS[ending](q, job)
    if ending == "last lease":
        q.await_chores(lambda: q.states(job.id) == ["dead"])
    assert q.claim_ids(queue=queue) == [ids[1]]


@pytest.mark.parametrize("setback", ["fail", "release"])
@pytest.mark.parametrize("order", ["strict", "loose"])
def test_a_job_that_backs_off_keeps_its_turn_only_under_strict_order(q, order, setback):
    q.configure("default", group_order=order)
    first, second = q.push_many(2, group_key="g")
    q.call(setback, q.take().receipt, **{"retry_in" if setback == "fail" else "delay": "1 h"})
    assert q.claim_ids() == ([] if order == "strict" else [second])
    assert q.retry(first)
    assert q.claim_ids() == ([first] if order == "strict" else [])


def test_under_loose_order_a_job_gets_a_turn_when_it_falls_due(q):
    q.configure("default", group_order="loose")
    late = q.push(group_key="g", delay="50 ms")
    assert q.claim_ids(wait="30 s") == [late]


def test_under_loose_order_jobs_that_fall_due_together_still_take_turns(q):
    q.configure("default", group_order="loose")
    ids = q.push_many(3, group_key="g", delay="50 ms")
    for job_id in ids:
        (job,) = q.claim(9, wait="30 s")
        assert (job.id, q.claim()) == (job_id, [])
        q.ack(job.receipt)


def test_a_turn_does_not_make_a_job_due_early(q):
    q.push(group_key="g")
    later = q.job(q.push(group_key="g", delay="1 h"))
    q.ack(q.take().receipt)
    assert (q.job(later.id).state, q.job(later.id).run_at) == ("scheduled", later.run_at)


def test_a_job_whose_lease_ends_keeps_its_turn(q):
    first, _ = q.push_many(2, group_key="g")
    q.take(lease="1 ms")
    assert q.claim_ids(wait="30 s") == [first]


def test_group_concurrency_can_be_raised_and_lowered_for_queued_jobs(q):
    ids = q.push_many(8, group_key="g")
    q.configure("default", group_concurrency=4)
    running = q.claim(2)
    assert ([job.id for job in running], q.depth()) == (ids[:2], 2)
    q.configure("default", group_concurrency=1)
    for job in running:
        assert q.claim() == []
        q.ack(job.receipt)
    assert q.claim_ids() == [ids[2]]


def test_group_order_can_be_changed_for_queued_jobs(q):
    q.push(group_key="g", delay="1 h")
    behind = q.push(group_key="g")
    q.configure("default", group_order="loose")
    assert q.states(behind) == ["ready"]
    q.configure("default", group_order="strict")
    q.delete(behind)
    assert q.states(q.push(group_key="g")) == ["blocked"]


def test_a_batch_ack_passes_every_turn_that_it_frees(q):
    q.configure("default", group_concurrency=2)
    groups = [q.push_many(5, group_key=f"g{n}") for n in range(100)]
    for turn in (0, 2, 4):
        jobs = q.claim(999)
        assert {job.id for job in jobs} == {i for ids in groups for i in ids[turn : turn + 2]}
        q.ack_many([job.receipt for job in jobs])


def test_removing_a_waiting_job_passes_no_turn(q):
    first, cancelled, deleted, last = q.push_many(4, group_key="g")
    q.cancel(cancelled)
    q.delete(deleted)
    assert q.states(first, last) == ["ready", "blocked"]
    q.ack(q.take().receipt)
    assert q.claim_ids() == [last]


def test_a_revived_job_waits_for_the_running_one_and_then_goes_first(q):
    first, _, third = q.push_many(3, group_key="g")
    q.fail(q.take().receipt, outcome="dead")
    running = q.take()
    assert q.retry(first)
    assert q.states(first, third) == ["blocked", "blocked"]
    q.ack(running.receipt)
    assert q.claim_ids() == [first]


def test_a_replaced_job_keeps_its_place_in_the_group(q):
    first = q.push(group_key="g")
    second = q.push(group_key="g", dedupe_key="k")
    q.push(priority=-1, group_key="g", dedupe_key="k", on_duplicate="replace")
    assert q.states(first, second) == ["ready", "blocked"]


def test_a_turn_is_given_even_if_the_transaction_has_become_read_only(q):
    with q.db.transaction():
        job_id = q.push(group_key="g")
        q.db.execute("SET TRANSACTION READ ONLY")
    assert q.claim_ids() == [job_id]


def test_a_push_undone_by_a_savepoint_holds_up_nobody(q):
    with q.db.transaction():
        with q.db.transaction(force_rollback=True):
            q.push(group_key="g")
        with q.db.transaction():
            kept = q.push(group_key="g")
    assert q.claim_ids() == [kept]
