"""Batches in which each job gets another change, and rows that are not what they seem."""

import psycopg
import pytest


def test_each_job_of_a_batch_keeps_its_own_columns(q):
    """One statement writes them all: some die and some are put back, with and without replies."""
    pushed = {}
    for n in range(1200):
        options = {
            "priority": n % 5,
            "max_attempts": 1 + n % 2,
            "reply_to": "replies" if n % 3 == 0 else None,
            "dedupe_key": f"key {n}" if n % 7 == 0 else None,
            "group_key": f"group {n}" if n % 11 == 0 else None,
        }
        pushed[q.push(n, **options)] = n, options
    assert len(q.claim(2000, "crashed")) == len(pushed)
    q.pause("default")
    assert q.expire_worker("crashed") == len(pushed)

    jobs = q.view("jobs", queue="default")
    assert [job.id for job in jobs] == list(pushed)
    for job in jobs:
        n, options = pushed[job.id]
        assert (job.payload, job.state) == (n, "ready" if n % 2 else "dead")
        assert {name: getattr(job, name) for name in options} == options
        assert [(error["attempt"], error["worker"]) for error in job.errors] == [(1, "crashed")]
    replies = q.work(2000, queue="replies")
    assert [reply["payload"] for reply in replies] == list(range(0, 1200, 6))
    assert {reply["error"] for reply in replies} == {"lease expired by queue_expire_worker"}


def test_a_batch_that_keeps_some_jobs_and_deletes_others(q):
    q.configure("kept", keep_done="1 h")
    pushed = [q.push(queue=queue) for queue in ["kept", "default"] * 3]
    q.ack_all(*q.claim(6, then_queues=["kept"]))
    assert q.states(*pushed) == ["done", "gone"] * 3


@pytest.mark.parametrize("setting", ["enable_nestloop", "enable_tidscan"])
def test_a_batch_does_not_read_the_table_whatever_the_caller_has_set(q, setting):
    q.configure("kept", keep_done="1 h")
    q.push_many(10, queue="kept")
    jobs = q.claim(10, queue="kept")
    q.run(f"SET {setting} = off; ANALYZE queue_ext.job")
    scans = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relid = 'queue_ext.job'::regclass"
    q.begin()
    before = q.value(scans)
    q.ack_all(*jobs)
    assert q.value(scans) == before


@pytest.fixture
def archive(q):
    q.run("CREATE TABLE archive () INHERITS (queue_ext.job)")
    yield
    q.run("DROP TABLE archive")


@pytest.mark.plain_only
def test_a_row_of_an_inheriting_table_is_never_taken_for_the_job_in_its_place(q, archive):
    """A scan of the job table finds such rows too, and their tuple ids are another table's."""
    bystander = q.push(queue="other")
    q.push_many(50)
    q.run(
        """WITH moved AS (DELETE FROM queue_ext.job WHERE queue = 'default' RETURNING *)
           INSERT INTO archive SELECT * FROM moved"""
    )
    q.run("VACUUM queue_ext.job")
    for call in [lambda: q.claim(50), lambda: q.delete(bystander + 1)]:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="inherits"):
            call()
    assert (q.job(bystander).state, q.job(bystander).attempt) == ("ready", 0)


@pytest.mark.parametrize("how", ["release", "expire_worker", "lapse"])
def test_a_job_that_stops_running_gives_up_a_turn_that_its_group_no_longer_has(q, how):
    """Its due time stays as it was, so only the end of its lease shows that the group has work."""
    q.configure("default", group_concurrency=2)
    q.push_many(2, group_key="g")
    first, second = q.take(), q.take(worker="second")
    q.configure("default", group_concurrency=1)
    if how == "release":
        q.release(second.receipt)
    elif how == "expire_worker":
        q.expire_worker("second")
    else:
        q.extend(second.receipt, "1 ms")
        q.await_chores(lambda: q.state(second.id) != "running")
    assert q.states(first.id, second.id) == ["running", "blocked"]


def test_a_slot_counts_again_when_the_ack_that_freed_it_is_rolled_back_to_a_savepoint(q):
    q.configure("default", concurrency=1)
    q.push_many(5)
    job = q.take()
    q.run("BEGIN; SAVEPOINT before_the_ack")
    q.ack(job.receipt)
    # The first claim deletes the job's slot, and the second moves this connection's cursor past it.
    q.work()
    q.work()
    q.run("ROLLBACK TO before_the_ack")
    assert q.claim() == []
