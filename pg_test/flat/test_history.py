"""No call costs more for the jobs that have gone before, even under an old snapshot."""

import psycopg
import pytest

from harness import Queue, wait_until
from pg_test.flat.costs import MANY, grown, is_flat, measure, working_costs

pytestmark = [pytest.mark.preload_only, pytest.mark.usefixtures("old_snapshot")]


def drain(q, **options):
    with q.db.transaction():
        while q.work(1000, **options):
            pass


def acked_at_once(q, _):
    q.push_many(MANY)
    drain(q)


def ran_long(q, _):
    q.push_many(MANY)
    jobs = q.claim(MANY, lease="1 h")
    wait_until(lambda: not q.run("SELECT FROM queue_ext.job WHERE shelf = 'q' LIMIT 1"), 60)
    q.ack_all(*jobs)


def ran_long_before_a_delayed_job(q, other):
    ran_long(q, other)
    q.push(delay="2 h")


def were_delayed_and_cancelled(q, _):
    q.cancel_many(q.push_many(MANY, delay="30 min"))


def lapsed(q, _):
    q.push_many(MANY)
    q.claim(MANY, lease="1 ms")
    wait_until(lambda: not q.run("SELECT FROM queue_ext.job WHERE lease_until IS NOT NULL"), 60)
    drain(q)


def then_an_ack_timed_out(q, other):
    acked_at_once(q, other)
    other.queue = "elsewhere"
    job = other.start_job()
    with other.db.transaction():
        other.extend(job.receipt, "1 h")
        q.run("SET lock_timeout = '10 ms'")
        for call in [lambda: q.ack(job.receipt), lambda: q.fail(job.receipt)]:
            with pytest.raises(psycopg.errors.LockNotAvailable):
                call()
    q.run("RESET lock_timeout")
    # Not even the first claim may have to find the floor again.
    assert measure(q, "SELECT id FROM queue_claim('w')")[0] < 30


def under_repeatable_read(q, other):
    q.run("SET default_transaction_isolation = 'repeatable read'")
    acked_at_once(q, other)


def behind_jobs_that_an_idle_transaction_holds(q, other):
    q.push_many(100)
    other.begin()
    assert len(other.claim(100)) == 100
    acked_at_once(q, other)


def had_dependents(q, _):
    job = q.start_job()
    q.push_many(MANY, depends_on=[job.id])
    q.ack_all(job)
    wait_until(lambda: not q.count("blocked"), 60)
    drain(q)


def were_left_over(q, _):
    q.begin()
    q.run("SELECT count(queue_push('0', group_key => i::text)) FROM generate_series(1, 3000) i")
    q.run(f"PREPARE TRANSACTION '{q.db.info.dbname}'")
    q.run(f"COMMIT PREPARED '{q.db.info.dbname}'")
    wait_until(lambda: not q.run("SELECT FROM queue_ext.leftover"), 60)
    drain(q)


HISTORIES = [
    acked_at_once,
    ran_long,
    ran_long_before_a_delayed_job,
    were_delayed_and_cancelled,
    lapsed,
    then_an_ack_timed_out,
    under_repeatable_read,
    behind_jobs_that_an_idle_transaction_holds,
    had_dependents,
    were_left_over,
]


@pytest.mark.parametrize("history", HISTORIES)
def test_a_workers_calls_after_jobs_that(q, connect, history):
    before = working_costs(q)
    history(q, Queue(connect()))
    if history is under_repeatable_read:
        del before["depth"]  # It counts what its snapshot sees, so it cannot go by the floors.
    assert not grown(before, working_costs(q))


def test_the_sweep_does_not_take_claims_back_to_jobs_that_are_held(q, connect):
    behind_jobs_that_an_idle_transaction_holds(q, Queue(connect()))
    assert not q.claim()
    assert q.maintain()["lanes_swept"]
    assert measure(q, "SELECT id FROM queue_claim('w')")[0] < 30


def test_old_jobs_that_come_back_bring_back_nothing_between_them(q):
    q.push_many(MANY)
    jobs = q.claim(MANY)
    kept = [jobs.pop(place) for place in (MANY - 1, MANY // 2, 0)]
    q.ack_all(*jobs)
    assert not q.claim()
    with q.db.transaction():
        assert all(q.release(job.receipt) for job in kept)
    cost, count = measure(q, "SELECT count(*) FROM queue_claim('w', 10)")
    assert (count, cost < 100) == ("3", True), cost


def one_by_one(q, count, push="queue_push('0')"):
    q.run("SET synchronous_commit = off")
    q.run(f"""
        DO $$ BEGIN FOR i IN 1..{count} LOOP
            PERFORM {push};
            COMMIT;
            PERFORM queue_ack(receipt) FROM queue_claim('probe', 1);
            COMMIT;
        END LOOP; END $$
    """)


@pytest.mark.parametrize(
    "limit", [{"concurrency": 5}, {"worker_concurrency": 5}, {"rate_limit": 1_000_000}], ids=str
)
def test_a_new_connections_first_claim_under_a_limit(q, connect, limit):
    def first_claim():
        q.push()
        cost, receipt = measure(Queue(connect()), "SELECT receipt FROM queue_claim('probe')")
        assert q.ack(receipt)
        return cost

    q.configure("default", **limit)
    before = first_claim()
    one_by_one(q, 3000)
    after = first_claim()
    assert is_flat(before, after), (before, after)


@pytest.mark.parametrize("order", ["strict", "loose"])
def test_calls_in_a_group_that_has_had_many_jobs_beside_a_long_one(q, order):
    q.configure("default", group_order=order, group_concurrency=2)
    q.push(group_key="g")
    q.take(lease="1 h")
    before = working_costs(q, group_key="g")
    one_by_one(q, 2000, "queue_push('0', group_key => 'g')")
    assert not grown(before, working_costs(q, group_key="g"))


def test_a_much_used_dedupe_key_costs_what_an_upsert_does(q):
    q.run(
        "CREATE TABLE queue_ext.plain (queue text, key text, job bigint, PRIMARY KEY (queue, key))"
    )
    upsert = """INSERT INTO queue_ext.plain VALUES ('default', 'k', 1)
                ON CONFLICT (queue, key) DO UPDATE SET job = excluded.job"""

    def costs():
        push, _ = measure(q, "SELECT queue_push('0', dedupe_key => 'k')")
        ack, _ = measure(q, "SELECT queue_ack(%s)", q.take().receipt)
        return push + ack

    before = costs()
    one_by_one(q, 3000, "queue_push('0', dedupe_key => 'k')")
    q.run(f"DO $$ BEGIN FOR i IN 1..3000 LOOP {upsert}; COMMIT; END LOOP; END $$")
    after = min(costs() for _ in range(3)) - measure(q, f"{upsert} RETURNING job")[0]
    assert is_flat(before, after), (before, after)
    q.run("DROP TABLE queue_ext.plain")


def test_retention_and_health_after_many_jobs_were_removed(q):
    def costs():
        q.push()
        assert q.work()
        return {call: measure(q, f"SELECT count(*) FROM queue_{call}()")[0] for call in calls}

    calls = ["maintain", "health"]
    q.configure("default", keep_done="1 ms")
    before = costs()
    acked_at_once(q, None)
    wait_until(lambda: q.count() == 0, 60)
    # The sweep of `queue_maintain()` passes a fixed number of dead entries in each lane.
    before["maintain"] += 200
    wait_until(lambda: not grown(before, costs()), interval=0.5)


def test_claims_that_time_out_while_they_find_the_floor_again_get_further_each_time(q):
    for _ in range(10):
        q.cancel_many(q.push_many(MANY))
    job = q.push()
    q.run("SET statement_timeout = '20 ms'")

    def claim():
        try:
            return q.claim_ids()
        except psycopg.errors.QueryCanceled:
            return None

    assert wait_until(claim) == [job]
