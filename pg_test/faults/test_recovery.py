"""What a user sees after a fault, one promise at a time."""

import pytest

from harness import Cluster, wait_until
from pg_test.faults import processes, resources
from pg_test.life.helpers import abandon_last_attempt, await_worker, claim, health, state, value


@pytest.fixture
def server():
    with Cluster() as cluster:
        cluster.create_database("app")
        yield cluster


def test_receipts_hold_after_a_failover_and_the_worker_takes_over(server):
    standby = server.standby(synchronous=True)
    with server.connect("app") as db:
        db.execute("SELECT queue_push_many('[1, 2, 3]')")
        held, spent = claim(db, n=2)
        assert value(db, "SELECT queue_ack(%s)", spent.receipt)
        with resources.no_free_worker_slot(server):
            abandoned = abandon_last_attempt(db)
    server.kill()
    standby.promote()

    with standby.connect("app") as db:
        wait_until(lambda: state(db, abandoned) == "dead")
        assert [job.payload for job in claim(db, n=10)] == [3]
        assert value(db, "SELECT queue_ack(%s)", held.receipt) is True
        assert value(db, "SELECT queue_ack(%s)", spent.receipt) is False


def test_a_receipt_from_a_claim_lost_in_a_crash_never_holds(server):
    # Nothing of the open transaction reaches the disk, so the server may reuse its ids.
    db = server.connect("app")
    db.execute("SELECT queue_push('1')")
    db.execute("BEGIN")
    [lost] = claim(db)
    server.restart("immediate")

    with server.connect("app") as db:
        [again] = claim(db)
        assert (again.id, again.attempt) == (lost.id, 1)
        assert value(db, "SELECT queue_ack(%s)", lost.receipt) is False
        assert value(db, "SELECT queue_ack(%s)", again.receipt) is True


def test_a_prepared_ack_survives_a_crash(server):
    with server.connect("app") as db:
        db.execute("SELECT queue_push_many('[1, 2]', group_key => 'g')")
        [first] = claim(db, n=2)
        db.execute("BEGIN")
        assert value(db, "SELECT queue_ack(%s)", first.receipt)
        db.execute("PREPARE TRANSACTION 'ack'")
    server.restart("immediate")

    with server.connect("app") as db:
        assert claim(db, n=2) == []
        db.execute("COMMIT PREPARED 'ack'")
        assert [job.payload for job in wait_until(lambda: claim(db, n=2))] == [2]


def test_the_worker_returns_after_its_launcher_is_terminated(server):
    with server.connect("app") as db:
        launcher = f"SELECT pid FROM pg_stat_activity WHERE {processes.LAUNCHER}"
        (pid,) = wait_until(lambda: db.execute(launcher).fetchone())
        assert value(db, "SELECT pg_terminate_backend(%s, 30000)", pid)
        await_worker(db)


def test_without_a_free_worker_slot_health_complains_and_claims_go_on(server):
    with server.connect("app") as db:
        with resources.no_free_worker_slot(server):
            abandoned = abandon_last_attempt(db)
            db.execute("SELECT queue_push('1')")
            claim(db, lease="10 ms")
            assert wait_until(lambda: claim(db))[0].attempt == 2
            wait_until(lambda: not health(db)["worker"], timeout=90)
        wait_until(lambda: state(db, abandoned) == "dead")
        wait_until(lambda: health(db)["worker"])


def test_with_too_little_shared_memory_health_complains_and_order_holds():
    with (
        Cluster(settings=resources.LEAST_MEMORY) as cluster,
        cluster.connect(cluster.create_database()) as db,
    ):
        assert health(db)["shared_memory"]
        queues, priorities = [f"q{n}" for n in range(8)], list(range(40))
        for _ in range(3):
            for queue in queues:
                push = "SELECT queue_push(to_jsonb(p), %s, p) FROM unnest(%s::int[]) p"
                db.execute(push, [queue, priorities[::-1]])
            claimed = [claim(db, queue, n=4) for _ in range(10) for queue in queues]
            for n, _ in enumerate(queues):
                own = claimed[n :: len(queues)]
                assert [job.payload for batch in own for job in batch] == priorities
        assert not health(db)["shared_memory"]
