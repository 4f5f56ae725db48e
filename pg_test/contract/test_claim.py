"""What a claim hands out, and in which order."""

import re
from datetime import timedelta
from random import Random

import pytest
from psycopg.errors import ObjectNotInPrerequisiteState

from harness import Queue


def test_equal_jobs_come_out_by_id(q):
    ids = q.push_many(1000, run_at="2020-01-01")
    assert [job for n in (1, 7, 500, 999) for job in q.claim_ids(n)] == ids


@pytest.mark.parametrize("buckets", [1, 5])
def test_order_is_priority_then_due_time_then_id_within_each_bucket(q, buckets):
    random = Random(buckets)
    q.configure("default", buckets=buckets)
    keys = {}
    for _ in range(200):
        priority = random.choice([-32767, -1, 0, 1, 32767])
        day = f"{random.choice([1969, 1999, 2020])}-01-0{random.randint(1, 3)}"
        job_id = q.push(priority=priority, run_at=day)
        keys[job_id] = (priority, day, job_id)

    claimed = []
    while len(claimed) < len(keys):
        n = min(random.randint(1, 12), len(keys) - len(claimed))
        batch = q.claim_ids(n)
        assert len(batch) == n
        claimed += batch
    assert [keys[job][0] for job in claimed] == sorted(key[0] for key in keys.values())
    for bucket in range(buckets):
        in_bucket = [job for job in claimed if job % buckets == bucket]
        assert in_bucket == sorted(in_bucket, key=keys.get)


def test_hundreds_of_priorities_keep_their_order(q):
    ids = [q.push(priority=-priority) for priority in range(300)]
    assert q.claim_ids(100) + q.claim_ids(999) == ids[::-1]


def test_claims_rotate_over_buckets(q):
    q.configure("default", buckets=4)
    q.push_many(400)
    assert all(job.bucket == job.id % 4 for job in q.view("jobs"))
    assert {q.take().id % 4 for _ in range(60)} == {0, 1, 2, 3}


@pytest.mark.parametrize(("before", "after"), [(16, 3), (1, 256)])
def test_jobs_stay_claimable_and_move_when_buckets_change(q, before, after):
    q.configure("default", buckets=before)
    ids = q.push_many(100)
    later = q.push_many(20, delay="1 h")
    held = q.claim(20)
    with q.db.transaction():
        # The worker locks the jobs that it moves, once it can see the change.
        q.configure("default", buckets=after)
        with q.db.transaction(force_rollback=True):
            assert len(q.claim(999)) == 80
    q.await_chores(
        lambda: all(
            job.bucket == job.id % after or job.state == "running" for job in q.view("jobs")
        )
    )
    assert all(q.release(job.receipt) for job in held)
    assert all(q.retry(job_id) for job_id in later)
    assert sorted(q.claim_ids(999)) == ids + later


def test_one_job_never_more_whatever_the_plan(q):
    q.push()
    q.db.execute("ANALYZE")
    q.push_many(99)
    q.db.execute("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off")
    q.db.execute("SET enable_hashagg = off; SET enable_sort = off; SET jit = off")
    assert len(q.claim(1)) == 1
    assert q.depth() == 99


@pytest.mark.parametrize(
    "undone",
    [
        "SELECT queue_claim('w', 9)",
        "SELECT queue_ack(receipt) FROM queue_claim('w', 9)",
        "SELECT queue_fail(receipt, outcome => 'dead') FROM queue_claim('w', 9)",
        "SELECT queue_cancel(id) FROM queue_jobs",
        "SELECT queue_delete(id) FROM queue_jobs",
        "SELECT queue_purge('default', 'all')",
        "SELECT queue_push('1', delay => '1 h', dedupe_key => 'k', on_duplicate => 'replace')",
        "SELECT queue_pause('default')",
    ],
)
def test_a_rollback_gives_the_job_back_with_no_attempt_spent(shared_q, undone):
    q = shared_q
    q.purge("default", "all")
    job_id = q.push(dedupe_key="k")

    def do_and_undo():
        with q.db.transaction(force_rollback=True):
            q.db.execute(undone)
            assert q.claim() == []

    with q.db.transaction(force_rollback=True):
        do_and_undo()  # As a savepoint.
        assert q.claim_ids() == [job_id]
    do_and_undo()
    assert [(job.id, job.attempt) for job in q.claim()] == [(job_id, 1)]


def test_a_job_due_in_the_past_is_found_after_the_queue_was_drained(q):
    q.push()
    assert len(q.claim(9)) == 1
    with q.db.transaction():
        own = q.push(run_at="2001-01-01")
        assert q.claim_ids() == [own]
    older = q.push(run_at="1901-01-01")
    assert q.claim_ids() == [older]


def test_time_is_the_wall_clock_and_not_the_start_of_the_transaction(q):
    minute = timedelta(minutes=1)
    with q.db.transaction():
        soon = q.job(q.push(delay="50 ms"))
        q.outlive(soon.run_at)
        assert (q.job(soon.id).state, q.depth(), q.view("stats")[0].ready) == ("ready", 1, 1)

        before = q.now()
        job = q.take(lease=minute)
        pushed = q.job(q.push(delay=minute))
        q.ack(job.receipt, "1")
        moments = [job.lease_until - minute, pushed.pushed_at, pushed.run_at - minute]
        after = q.now()
        assert all(before <= moment <= after for moment in moments)
        assert before <= q.job(job.id).finished_at <= after


def test_a_transaction_claims_again_what_it_has_let_lapse(q, cluster, connect):
    first, second = q.push_many(2)
    with q.db.transaction():
        short, long = q.claim(2)
        q.extend(short.receipt, "1 ms"), q.extend(long.receipt, "2 s")
        end = q.job(second).lease_until or q.now()
        q.outlive(q.now() + timedelta(milliseconds=1))
        again = q.claim_ids()
        assert again[0] == first
        if cluster.preload:
            # The lane forgets a lease that the worker cannot see.
            Queue(connect()).await_worker()
        q.outlive(end)
        assert again + q.claim_ids() == [first, second]


def test_a_delay_in_months_follows_the_calendar(q):
    q.db.execute("SET TimeZone = 'UTC'")
    job_id = q.push(delay="1 year 2 months 3 days")
    off_by = "SELECT pushed_at + '1 year 2 months 3 days' - run_at FROM queue_jobs WHERE id = %s"
    assert abs(q.value(off_by, job_id)) < timedelta(seconds=1)


def test_receipts_are_distinct_and_need_no_quoting(q):
    q.push_many(100)
    receipts = [job.receipt for job in q.claim(100)]
    assert all(q.release(receipt) for receipt in receipts)
    receipts += [job.receipt for job in q.claim(100)]
    assert len(set(receipts)) == 200
    assert all(re.fullmatch(r"[A-Za-z0-9._-]+", receipt) for receipt in receipts)


IDLE_QUEUES = {
    "never named": "SELECT",
    "drained": "SELECT queue_push('1'); SELECT queue_ack(receipt) FROM queue_claim('w')",
    "not due": "SELECT queue_push('1', delay => '1 h')",
    "all running": "SELECT queue_push('1'); SELECT queue_claim('w')",
    "paused": "SELECT queue_push('1'), queue_pause('default')",
    "group busy": "SELECT queue_push_many('[1,2]', group_key => 'g')",
    "loose, not due": "SELECT queue_configure('default', group_order => 'loose');"
    "SELECT queue_push('1', group_key => 'g', delay => '1 h')",
    "no slot": "SELECT queue_configure('default', concurrency => 1), queue_push_many('[1,2]')",
    "no token": "SELECT queue_configure('default', rate_limit => 1, rate_period => '1 h'),"
    "queue_push_many('[1,2]')",
}


@pytest.mark.parametrize("situation", IDLE_QUEUES)
def test_a_claim_that_finds_nothing_takes_no_transaction_id(q, situation):
    q.db.execute(IDLE_QUEUES[situation])
    q.claim()
    with q.db.transaction():
        assert q.claim(9) == q.claim(0) == q.claim(then_queues=["other"], wait="10 ms") == []
        q.depth()
        q.outcome(1)
        assert q.value("SELECT pg_current_xact_id_if_assigned()") is None


def test_a_waiting_claim_returns_when_a_job_falls_due_or_a_lease_ends(q):
    job = q.job(q.push(queue="second", delay="100 ms"))
    first = q.take(then_queues=["second"], wait="30 s", lease="100 ms")
    assert first.lease_until >= job.run_at + timedelta(milliseconds=100)
    again = q.take(queue="second", wait="30 s")
    assert (again.id, again.attempt) == (job.id, 2)
    assert q.now() >= first.lease_until


def test_a_wait_in_vain_lasts_as_long_as_asked(q):
    job_id = q.push(queue="other")
    start = q.now()
    assert q.claim(wait="100 ms") == []
    assert q.outcome(job_id, wait="100 ms") == ("ready", None, None)
    assert q.now() - start >= timedelta(milliseconds=200)


def test_there_is_no_wait_for_what_cannot_come(q):
    q.db.execute("SET statement_timeout = '20 s'")
    assert q.claim(0, wait="60 s") == []
    assert q.outcome(2**40, wait="60 s") == ("gone", None, None)


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_stricter_isolation_can_claim_but_not_wait(q, level):
    q.db.execute(f"SET default_transaction_isolation = '{level}'")
    first, second = q.push_many(2, group_key="g")
    with pytest.raises(ObjectNotInPrerequisiteState, match="wait"):
        q.claim(wait="1 s")
    for job_id in (first, second):
        job = q.take()
        assert job.id == job_id
        assert q.ack(job.receipt)


def test_queues_whose_names_have_the_same_hash_keep_their_jobs_apart(q):
    names = ["queue_000000930aaaaa00aw", "queue_005540aaak3k8tqrb0"]
    assert q.value("SELECT hashtextextended(%s, 0) = hashtextextended(%s, 0)", *names)
    pushed = [q.push(queue=names[turn % 2]) for turn in range(6)]
    assert [q.depth(name) for name in names] == [3, 3]
    assert [q.claim_ids(2, queue=name) for name in names] == [pushed[0:4:2], pushed[1:4:2]]
    assert [q.claim_ids(queue=name) for name in names] == [pushed[4:5], pushed[5:]]


def test_claims_of_one_job_keep_the_order_through_pushes_of_any_size(q):
    pushed = [job for size in [30, 1, 1, 12, 2, 300, 1] for job in q.push_many(size)]
    for job in pushed[8:25] + pushed[100:250]:
        q.delete(job)
        pushed.remove(job)
    assert [q.take().id for _ in pushed] == pushed
