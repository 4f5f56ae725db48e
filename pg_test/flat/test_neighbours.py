"""A large commit holds nothing that another queue's calls need for more than a bounded step."""

from contextlib import contextmanager

import pytest

from harness import Cluster, wait_until
from pg_test.flat.costs import push_to_groups

#: More than a commit settles under locks that other queues need.
GROUPS = 1500
#: A commit may hold a few locks for each of a few groups.
MOST_LOCKS = 300


@pytest.fixture(scope="module")
def server():
    """It waits for a standby that never comes, so a commit that asks for one keeps its locks."""
    settings = {"synchronous_standby_names": "nobody", "synchronous_commit": "local"}
    with Cluster(settings=settings) as cluster:
        yield cluster


@pytest.fixture
def clients(server):
    name = server.create_database()
    with server.client(name) as big, server.client(name) as neighbour:
        big.queue = "big"
        neighbour.run("SET lock_timeout = '5 s'")
        yield big, neighbour
    server.drop_database(name)


@contextmanager
def commit_under_way(client, observer):
    """Commits the client's transaction, and keeps that from ending while the block runs."""
    client.run("SET LOCAL synchronous_commit = on")
    commit = client.background.submit(client.commit)
    waits = "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event = 'SyncRep'"
    try:
        wait_until(lambda: observer.run(waits, client.pid), 60)
        yield
    finally:
        client.db.cancel()
        commit.result()


def pushes_to_many_groups(q):
    q.begin()
    push_to_groups(q, GROUPS)


def pushes_to_groups_of_many_queues(q):
    q.begin()
    push_to_groups(q, GROUPS, queue="'queue ' || i")


def changes_group_concurrency(q):
    push_to_groups(q, GROUPS)
    q.begin()
    q.configure("big", group_concurrency=2)


def acks_in_many_groups(q):
    push_to_groups(q, GROUPS)
    q.begin()
    assert len(q.work(GROUPS)) == GROUPS


def purges(q):
    push_to_groups(q, GROUPS)
    q.begin()
    assert q.purge("big", "all") == GROUPS


def claims_from_many_limited_queues(q):
    each = "FROM generate_series(1, 500) i"
    q.run(f"SELECT count(queue_configure('queue ' || i, concurrency => 1)) {each}")
    q.run(f"SELECT count(queue_push('0', 'queue ' || i)) {each}")
    q.begin()
    assert q.value(f"SELECT count(*) {each}, queue_claim('w', queue => 'queue ' || i)") == 500


@pytest.mark.parametrize(
    "begin",
    [
        pushes_to_many_groups,
        pushes_to_groups_of_many_queues,
        changes_group_concurrency,
        acks_in_many_groups,
        purges,
        claims_from_many_limited_queues,
    ],
)
def test_another_queue_works_during_a_commit_that(clients, begin):
    big, neighbour = clients
    neighbour.configure("default", concurrency=100)
    begin(big)
    with commit_under_way(big, neighbour):
        assert neighbour.value("SELECT count(*) FROM pg_locks WHERE pid = %s", big.pid) < MOST_LOCKS
        for group in range(20):
            neighbour.push(group_key=str(group), dedupe_key=str(group))
        assert len(neighbour.work(100)) == 20


def test_the_worker_does_not_wait_for_one_queue_while_it_holds_jobs_of_another(clients):
    big, neighbour = clients
    big.push(group_key="lapses", max_attempts=1)
    lapsing = big.take(lease="1 h")
    pushes_to_many_groups(big)
    with commit_under_way(big, neighbour):
        # By now the worker may have indexed the job by its lease's end.
        neighbour.run(
            """UPDATE queue_ext.job
               SET lease_until = now(), due_at = CASE shelf WHEN 'r' THEN now() ELSE due_at END
               WHERE id = %s""",
            lapsing.id,
        )
        wait_until(lambda: neighbour.state(lapsing.id) == "dead")
