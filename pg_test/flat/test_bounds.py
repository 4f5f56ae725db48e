"""What a transaction has too much of is settled after its commit, and none of it is lost."""

import pytest

from harness import Queue, wait_until
from pg_test.flat.costs import MANY, is_flat, measure, push_to_groups


@pytest.mark.preload_only
@pytest.mark.parametrize(("call", "state"), [("ack", "ready"), ("cancel", "cancelled")])
def test_a_commit_settles_a_bounded_number_of_dependents_and_the_worker_the_rest(q, call, state):
    def cost(count):
        job = q.start_job()
        q.push_many(count, queue=f"{count} dependents", depends_on=[job.id])
        return measure(q, f"SELECT queue_{call}(%s)", job.receipt if call == "ack" else job.id)[0]

    assert is_flat(cost(1000), cost(2 * MANY))
    wait_until(lambda: q.count(state) >= 1000 + 2 * MANY and not q.count("blocked"), 60)
    wait_until(lambda: not q.run("SELECT FROM queue_ext.edge UNION SELECT FROM queue_ext.leftover"))


def test_an_edge_that_is_there_twice_is_not_split_between_two_commits(q):
    job = q.start_job()
    dependents = q.push_many(601, queue="dependents", depends_on=[job.id])
    with q.db.transaction():
        assert q.cancel(dependents[599])
        assert q.retry(dependents[599])
    assert q.value("SELECT count(*) FROM queue_ext.edge") == 602
    q.ack_all(job)
    q.await_chores(lambda: q.count("ready") == 601)


@pytest.mark.parametrize("ending", ["RELEASE", "ROLLBACK TO"])
def test_a_transaction_writes_down_the_groups_that_it_cannot_keep_in_memory(q, ending):
    q.begin()
    push_to_groups(q, 10_000)
    assert not q.run("SELECT FROM queue_ext.leftover")
    q.run("SAVEPOINT inner_work")
    q.push(group_key="one more")
    q.run("RELEASE inner_work; SAVEPOINT inner_work")
    q.push(group_key="inner")
    assert q.value("SELECT count(*) FROM queue_ext.leftover") > 10_000
    q.run(f"{ending} inner_work")
    q.commit()
    wait_until(lambda: q.maintain() and not q.count("blocked"), 60)
    assert q.count("ready") == 10_001 + (ending == "RELEASE")


@pytest.mark.preload_only
@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_lanes_beyond_those_that_a_transaction_keeps_hints_for_lose_no_job(q, connect, ending):
    other = Queue(connect())
    if ending == "ROLLBACK":
        other.push()
    q.begin()
    q.run("SELECT count(queue_push('0', 'big', priority => i)) FROM generate_series(1, 16400) i")
    job = q.push() if ending == "COMMIT" else q.take().id
    assert not other.claim()
    q.run(ending)
    assert other.claim_ids() == [job]


def test_a_commit_settles_a_very_large_group_of_one_queue_only(q):
    queues = ["first", "second"]
    with q.db.transaction():
        for queue in queues:
            q.configure(queue, group_order="loose")
    with q.db.transaction():
        for queue in queues:
            q.push_many(3000, queue=queue, group_key="g", delay="1 day")
            q.push(queue=queue, group_key="g")
        q.run("SELECT queue_ext.settle()")
        assert q.count("ready") == 1
    q.await_chores(lambda: q.count("ready") == 2)
