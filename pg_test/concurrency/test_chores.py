"""The chores, done by the background worker with preload and by queue_maintain() without."""

import pytest
from psycopg.types.json import Jsonb

from harness import ids, together, wait_until
from pg_test.concurrency.backends import PATIENCE
from pg_test.concurrency.waiters import LONG


@pytest.fixture
def eventually(cluster, clients):
    """Waits for the chores to bring something about."""
    [janitor] = clients(1)

    def after_chores(condition):
        if not cluster.preload:
            janitor.maintain()
        return condition()

    return lambda condition: wait_until(lambda: after_chores(condition), PATIENCE)


def prepare(client):
    client.run("PREPARE TRANSACTION 'chores'")


def test_leases_expire_though_nobody_claims_and_one_job_is_locked(clients, eventually):
    worker, holder = clients(2)
    locked = worker.start_job()
    worker.extend(locked.receipt, "1 microsecond")
    holder.begin()
    assert holder.extend(locked.receipt, "1 hour")

    # Only a chore can make these dead; a job with attempts left reads as ready by itself.
    worker.push_many(3, max_attempts=1)
    assert len(worker.claim(10, lease="100 ms")) == 3
    eventually(lambda: worker.count("dead") == 3)

    holder.rollback()
    [job] = eventually(worker.claim)
    assert (job.id, job.attempt) == (locked.id, 2)


def test_waiting_jobs_move_to_their_new_buckets_and_a_held_one_follows(clients, eventually):
    admin, holder = clients(2)
    admin.configure(admin.queue, buckets=16)
    pushed = admin.push_many(200)
    admin.push_many(20, delay="1 day")
    held = next(id for id in pushed if id % 16 >= 3)
    holder.begin()
    holder.cancel(held)
    admin.configure(admin.queue, buckets=3)

    misplaced = "SELECT id FROM queue_jobs WHERE bucket <> mod(id, 3)"
    eventually(lambda: admin.run(misplaced) == [(held,)])
    holder.rollback()
    eventually(lambda: admin.run(misplaced) == [])
    assert sorted(ids(admin.claim(1000))) == pushed


@pytest.mark.parametrize("verdict", ["COMMIT", "ROLLBACK"])
def test_the_next_claim_gets_a_job_that_a_prepared_transaction_frees(clients, verdict):
    preparer, worker = clients(2)
    if verdict == "COMMIT":
        preparer.begin()
        id = preparer.push()
    else:
        id = preparer.push()
        preparer.begin()
        preparer.claim()
    prepare(preparer)
    assert [worker.push()] == ids(worker.claim(10))

    preparer.run(f"{verdict} PREPARED 'chores'")
    assert ids(worker.claim(10)) == [id]


@pytest.mark.preload_only
def test_the_sweep_finds_a_prepared_push_that_shared_memory_had_no_room_to_note(clients):
    preparer, worker = clients(2)
    preparer.begin()
    preparer.run("SELECT queue_push('0', 'filler', lane) FROM generate_series(1, 2100) AS lane")
    id = preparer.push(queue="last")
    prepare(preparer)
    assert [worker.push(queue="last")] == ids(worker.claim(10, queue="last"))

    preparer.run("COMMIT PREPARED 'chores'")
    worker.purge("filler", "all")
    assert ids(worker.claim(10, queue="last", wait=f"{PATIENCE} s")) == [id]


@pytest.mark.parametrize("link", ["group", "dependency"])
@pytest.mark.parametrize("prepared", ["ack", "push"])
def test_a_successor_is_freed_after_commit_prepared(clients, eventually, link, prepared):
    worker, producer = clients(2)
    job = worker.start_job(group_key="g")
    behind = {"group_key": "g"} if link == "group" else {"depends_on": [job.id]}

    # While one side is prepared the other commits, without waiting for it.
    if prepared == "ack":
        worker.begin()
        worker.ack_all(job)
        prepare(worker)
        successor = producer.push(**behind)
    else:
        producer.begin()
        successor = producer.push(**behind)
        prepare(producer)
        worker.ack_all(job)
    worker.maintain()
    assert worker.claim() == []

    worker.run("COMMIT PREPARED 'chores'")
    assert ids(eventually(lambda: worker.claim(10))) == [successor]


def test_a_turn_is_passed_to_a_successor_that_was_locked(clients, eventually):
    worker, holder = clients(2)
    job = worker.start_job(group_key="g")
    successor, _ = worker.push_many(2, group_key="g")
    holder.begin()
    holder.cancel(successor)
    worker.ack_all(job)
    worker.maintain()
    holder.rollback()
    assert ids(eventually(lambda: worker.claim(10))) == [successor]


def test_waiting_claims_alone_get_a_dependent_that_was_locked(clients):
    worker, holder = clients(2)
    job = worker.start_job()
    dependent = worker.push(depends_on=[job.id])
    holder.begin()
    holder.cancel(dependent)
    worker.ack_all(job)
    holder.rollback()

    # Without preload the first claim ends early and empty, since its commit is what frees the job.
    claims = worker.background.submit(lambda: worker.claim(wait=LONG) or worker.claim())
    assert ids(claims.result(PATIENCE)) == [dependent]


@pytest.mark.plain_only
def test_one_claim_gives_their_turns_to_50_loose_groups_that_fell_due(clients):
    [worker] = clients(1)
    worker.configure(worker.queue, group_order="loose")
    due = worker.value("SELECT now() + '300 ms'")
    worker.run(
        "SELECT queue_push('0', run_at => %s, group_key => g::text) FROM generate_series(1, 50) g",
        due,
    )
    worker.run("SELECT pg_sleep_until(%s)", due)
    assert len(worker.claim(100)) == 50


def test_retention_passes_over_a_job_that_is_being_revived(clients, eventually):
    admin, reviver = clients(2)
    revived, *_ = pushed = admin.push_many(3)
    for id in pushed:
        admin.cancel(id)
    reviver.begin()
    reviver.retry(revived)
    admin.configure(admin.queue, keep_results="0")

    eventually(lambda: admin.count("cancelled") == 1)
    reviver.commit()
    admin.maintain()
    assert ids(admin.claim(10)) == [revived]


def test_retention_finds_a_job_whose_ack_committed_late(clients, eventually):
    slow, fast = clients(2)
    fast.configure(fast.queue, keep_results="1 ms")
    early, later = fast.start_job(), fast.start_job()
    slow.begin()
    slow.ack(early.receipt, Jsonb(1))
    fast.ack(later.receipt, Jsonb(2))
    eventually(lambda: fast.state(later.id) == "gone")

    slow.commit()
    eventually(lambda: fast.state(early.id) == "gone")


def test_no_tick_pushes_twice_beside_several_passes_by_hand(clients):
    admin, *janitors = clients(4)
    with admin.db.transaction():
        for number in range(20):
            admin.schedule(f"every second {number}", "* * * * * *", Jsonb(number), overlap=True)
        first_tick = admin.value("SELECT min(next_run_at) FROM queue_schedules")

    def maintain_for_two_ticks(janitor):
        while janitor.count("ready") < 40:
            janitor.maintain()

    together(janitors, maintain_for_two_ticks)
    # By now each schedule has had one tick for each whole second since the first, at most.
    surplus = """SELECT payload FROM queue_jobs GROUP BY payload
                 HAVING count(*) > 1 + extract(epoch FROM max(pushed_at) - %s)"""
    assert admin.run(surplus, first_tick) == []
