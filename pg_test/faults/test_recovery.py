"""What a user sees after a fault, one promise at a time."""

import pytest

from harness import Cluster, wait_until
from pg_test.faults import processes, resources


@pytest.fixture
def server():
    with Cluster() as cluster:
        cluster.create_database("app")
        yield cluster


def test_receipts_hold_after_a_failover_and_the_worker_takes_over(server):
    standby = server.standby(synchronous=True)
    with server.client("app") as q:
        q.push_many([1, 2, 3])
        held, spent = q.claim(n=2, lease="1 h")
        assert q.ack(spent.receipt)
        with resources.no_free_worker_slot(server):
            abandoned = q.abandon_last_attempt()
    server.kill()
    standby.promote()

    with standby.client("app") as q:
        wait_until(lambda: q.state(abandoned) == "dead")
        assert [job.payload for job in q.claim(n=10)] == [3]
        assert q.ack(held.receipt) is True
        assert q.ack(spent.receipt) is False


def test_a_receipt_from_a_claim_lost_in_a_crash_never_holds(server):
    # Nothing of the open transaction reaches the disk, so the server may reuse its ids.
    q = server.client("app")
    q.push(1)
    q.begin()
    [lost] = q.claim(lease="1 h")
    server.restart("immediate")

    with server.client("app") as q:
        [again] = q.claim(lease="1 h")
        assert (again.id, again.attempt) == (lost.id, 1)
        assert q.ack(lost.receipt) is False
        assert q.ack(again.receipt) is True


def test_a_prepared_ack_survives_a_crash(server):
    with server.client("app") as q:
        q.push_many([1, 2], group_key="g")
        [first] = q.claim(n=2, lease="1 h")
        q.begin()
        assert q.ack(first.receipt)
        q.run("PREPARE TRANSACTION 'ack'")
    server.restart("immediate")

    with server.client("app") as q:
        assert q.claim(n=2) == []
        q.run("COMMIT PREPARED 'ack'")
        assert [job.payload for job in wait_until(lambda: q.claim(n=2))] == [2]


def test_the_worker_returns_after_its_launcher_is_terminated(server):
    with server.client("app") as q:
        launcher = f"SELECT pid FROM pg_stat_activity WHERE {processes.LAUNCHER}"
        [pid] = wait_until(lambda: q.column(launcher))
        assert q.value("SELECT pg_terminate_backend(%s, 30000)", pid)
        q.await_worker()


def test_without_a_free_worker_slot_health_complains_and_claims_go_on(server):
    with server.client("app") as q:
        with resources.no_free_worker_slot(server):
            abandoned = q.abandon_last_attempt()
            q.push(1)
            q.claim(lease="10 ms")
            assert wait_until(q.claim)[0].attempt == 2
            wait_until(lambda: not q.health()["worker"], timeout=90)
        wait_until(lambda: q.state(abandoned) == "dead")
        wait_until(lambda: q.health()["worker"])


def test_with_too_little_shared_memory_health_complains_and_order_holds():
    with (
        Cluster(settings=resources.LEAST_MEMORY) as cluster,
        cluster.client(cluster.create_database()) as q,
    ):
        assert q.health()["shared_memory"]
        queues, priorities = [f"q{n}" for n in range(8)], list(range(40))
        for _ in range(3):
            for queue in queues:
                push = "SELECT queue_push(to_jsonb(p), %s, p) FROM unnest(%s::int[]) p"
                q.run(push, queue, priorities[::-1])
            claimed = [q.claim(4, queue=queue, lease="1 h") for _ in range(10) for queue in queues]
            for n, _ in enumerate(queues):
                own = claimed[n :: len(queues)]
                assert [job.payload for batch in own for job in batch] == priorities
        assert not q.health()["shared_memory"]
