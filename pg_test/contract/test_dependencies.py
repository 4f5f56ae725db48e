"""`depends_on`, alone and combined with the other options of a push."""

import pytest
from psycopg.errors import InvalidParameterValue

from harness import Queue, wait_until


@pytest.mark.parametrize("removal", ["cancel", "delete", "purge"])
@pytest.mark.parametrize("state", ["scheduled", "ready", "running", "dead"])
def test_removing_a_dependency_cancels_its_dependents_and_theirs(shared_q, removal, state):
    q, queue = shared_q, f"{removal} {state}"
    root = q.push(queue=queue, delay="1 h" if state == "scheduled" else None)
    bystander = q.push()
    left, right = q.push_many(2, depends_on=[root, bystander])
    join = q.push(depends_on=[left, right], reply_to=f"{queue} replies")
    if state in ("running", "dead"):
        receipt = q.take(queue=queue).receipt
        if state == "dead":
            q.fail(receipt, outcome="dead")

    removed = q.purge(queue, state) if removal == "purge" else getattr(q, removal)(root)
    assert removed == ((removal, state) != ("cancel", "dead"))
    expected = "cancelled" if removed else "blocked"
    assert q.states(left, right, join, bystander) == [expected] * 3 + ["ready"]
    assert q.depth(f"{queue} replies") == removed


@pytest.mark.parametrize("length", [3000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_cancellation_runs_through_a_long_chain_on_a_small_stack(q, length):
    root = q.push()
    q.db.execute(
        f"""DO $$ DECLARE last bigint := {root}; BEGIN FOR link IN 2..{length} LOOP
                last := queue_push('1', depends_on => ARRAY[last]);
            END LOOP; END $$"""
    )
    q.db.execute("SET max_stack_depth = '200kB'")
    assert q.cancel(root)
    wait_until(lambda: q.maintain() and q.view("stats")[0].cancelled == length, timeout=280)


def test_removing_a_done_dependency_cancels_nothing(q):
    first, second = q.push_many(2)
    dependent = q.push(depends_on=[first, second, second])
    q.ack(q.take().receipt, "1")
    assert q.delete(first)
    assert q.states(dependent) == ["blocked"]
    q.ack(q.take().receipt)
    assert q.claim_ids() == [dependent]


def test_dependencies_that_are_already_finished(q):
    gone, done, dead, cancelled = q.push_many(4)
    q.ack(q.take().receipt)
    q.ack(q.take().receipt, "1")
    q.fail(q.take().receipt, outcome="dead")
    q.cancel(cancelled)
    dependents = [q.push(depends_on=ids) for ids in ([], [gone, done], [dead], [cancelled])]
    assert q.states(*dependents) == ["ready", "ready", "blocked", "cancelled"]


def test_a_job_cannot_depend_on_an_id_that_is_yet_to_be_issued(q):
    latest = q.push()
    with pytest.raises(InvalidParameterValue, match="depends_on"):
        q.push(depends_on=[latest + 1])


def test_an_id_issued_to_another_connection_counts_as_issued(q, connect):
    first = q.push()
    second = Queue(connect()).push()
    assert q.states(q.push(depends_on=[first, second])) == ["blocked"]


def test_a_whole_chain_may_be_pushed_and_begun_in_one_transaction(q):
    with q.db.transaction():
        first = q.push()
        second = q.push(depends_on=[first])
        q.push(depends_on=[second])
        q.ack(q.take().receipt)
    assert q.claim_ids() == [second]


def test_a_running_job_fans_out_and_is_joined(q):
    parent = q.push()
    receipt = q.take().receipt
    with q.db.transaction():
        parts = q.push_many(500, parent_id=parent, depends_on=[parent])
        join = q.push(depends_on=parts)
        q.ack(receipt)
    jobs = q.claim(999)
    assert [job.id for job in jobs] == parts
    q.ack_many([job.receipt for job in jobs[1:]])
    with q.db.transaction(force_rollback=True):
        q.ack(jobs[0].receipt)
    assert q.claim() == []
    q.ack(jobs[0].receipt)
    assert q.claim_ids() == [join]


def test_a_revived_dependent_waits_for_its_dependency_again(q):
    root = q.push()
    dependent = q.push(depends_on=[root])
    q.cancel(root)
    assert q.retry(root)
    assert q.retry(dependent)
    assert q.states(root, dependent) == ["ready", "blocked"]
    q.ack(q.take().receipt)
    assert q.claim_ids() == [dependent]


def test_neither_retry_nor_an_ack_lets_a_job_skip_what_stops_it(q):
    root = q.push()
    blocked, cancelled = q.push_many(2, depends_on=[root])
    q.cancel(cancelled)
    assert not q.retry(blocked)
    q.ack(q.take().receipt)
    assert q.states(blocked, cancelled) == ["ready", "cancelled"]


def test_with_a_delay_a_job_waits_for_both(q):
    root = q.push()
    soon, late = (q.job(q.push(delay=delay, depends_on=[root])) for delay in ("10 ms", "1 h"))
    q.outlive(soon.run_at)
    (job,) = q.claim(9)
    q.ack(job.receipt)
    assert q.states(soon.id, late.id) == ["ready", "scheduled"]
    assert q.job(late.id).run_at == late.run_at


@pytest.mark.parametrize("order", ["strict", "loose"])
def test_in_a_group_a_job_needs_its_dependency_and_its_turn(q, order):
    q.configure("default", group_order=order)
    roots = q.push_many(2, queue="roots")
    ahead = q.push(group_key="g")
    second, third = (q.push(group_key="g", depends_on=[root]) for root in roots)
    q.ack(q.take(queue="roots").receipt)
    assert q.states(ahead, second, third) == ["ready", "blocked", "blocked"]
    for job_id in (ahead, second):
        (job,) = q.claim(9)
        assert job.id == job_id
        q.ack(job.receipt)
    assert q.claim() == []
    q.ack(q.take(queue="roots").receipt)
    assert q.claim_ids() == [third]


def test_a_cascade_passes_on_the_turns_of_the_jobs_it_cancels(q):
    root = q.push(queue="roots")
    q.push(group_key="g", depends_on=[root])
    behind = q.push(group_key="g")
    q.cancel(root)
    assert q.claim_ids() == [behind]


def test_a_duplicate_push_drops_its_dependencies(q):
    root = q.push(queue="roots")
    holder = q.push(dedupe_key="k")
    assert q.push(dedupe_key="k", depends_on=[root]) == holder
    q.cancel(root)
    assert q.claim_ids() == [holder]


def test_purging_a_whole_graph_counts_and_removes_every_job(q):
    root = q.push()
    middle = q.push(depends_on=[root])
    outside = q.push(queue="other", depends_on=[middle])
    assert q.purge("default", "all") == 2
    assert q.states(root, middle, outside) == ["gone", "gone", "cancelled"]
