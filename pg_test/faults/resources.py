"""Faults that take away what the extension relies on: memory, worker slots, the table's files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psycopg

from harness import Cluster, Queue, wait_until
from pg_test.history.load import Load

#: The least that the server accepts, and far less than the clients' queues and priorities need.
LEAST_MEMORY = {"queue_ext.max_lanes": 16, "queue_ext.max_queues": 4}

FREE_SLOTS = """
    SELECT current_setting('max_worker_processes')::int - count(*) FROM pg_stat_activity
    WHERE backend_type IN ('parallel worker', 'queue_ext launcher', 'logical replication launcher')
"""
TERMINATE_HOGS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'hog' AND backend_type = 'client backend'
"""

REWRITES = 30
#: While this waits, a transaction that it waits for may need a `deadlock_timeout` for each job.
HOLD_PRIMARY_KEY = """
    BEGIN; SET LOCAL lock_timeout = '500 ms';
    ALTER INDEX queue_ext.job_pkey SET TABLESPACE pg_default
"""
#: Some wait for the index, and others for those.
SEVERAL_WAIT = "SELECT count(*) > 3 FROM pg_locks WHERE NOT granted"


def shrink_shared_memory(load: Load) -> None:
    cluster = load.site.cluster
    settings = cluster.settings
    cluster.settings = settings | LEAST_MEMORY
    cluster.restart()
    load.advance(200)
    cluster.settings = settings
    cluster.restart()


@contextmanager
def no_free_worker_slot(cluster: Cluster) -> Iterator[None]:
    """Fills every background worker slot with a sleeping parallel query."""
    parallel = "debug_parallel_query" if cluster.major >= 16 else "force_parallel_mode"

    def take_one_more() -> bool:
        # A query that found no slot sleeps in its own backend, and is of no use.
        db.execute(f"{TERMINATE_HOGS} AND wait_event = 'PgSleep'")
        hog = cluster.connect(application_name="hog", options=f"-c {parallel}=on")
        stack.callback(hog.close)
        hog.pgconn.send_query(b"SELECT pg_sleep(600)")
        return db.execute(FREE_SLOTS).fetchone() == (0,)

    with cluster.connect() as db, ExitStack() as stack:
        # PostgreSQL trips an assertion of its own if the postmaster dies while they are leaving.
        stack.callback(wait_until, lambda: not db.execute(TERMINATE_HOGS).fetchall())
        wait_until(take_one_more, timeout=60, message="the last worker slot")
        yield


def take_worker_slots(load: Load) -> None:
    with no_free_worker_slot(load.site.cluster):
        load.advance(200)


def _insist(q: Queue, command: str) -> None:
    def attempt() -> bool:
        try:
            q.run(command)
        except (psycopg.errors.DeadlockDetected, psycopg.errors.LockNotAvailable):
            q.rollback()
            return False
        return True

    wait_until(attempt, timeout=120, message=command)


def vacuum_full(load: Load) -> None:
    """Each rewrite asks for the table while calls are held up in the middle, at its primary key."""
    with load.site.connect() as gate, load.site.connect() as admin:
        for _ in range(REWRITES):
            _insist(gate, HOLD_PRIMARY_KEY)
            wait_until(lambda: gate.value(SEVERAL_WAIT), interval=0.002, message="calls to wait")
            done = admin.background.submit(_insist, admin, "VACUUM FULL queue_ext.job")
            gate.await_blocked(admin)
            gate.rollback()
            done.result()
            load.advance(10)


def reindex(load: Load) -> None:
    with load.site.connect() as admin:
        _insist(admin, "REINDEX TABLE CONCURRENTLY queue_ext.job")
