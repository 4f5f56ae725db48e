"""Faults that hit the server's processes. Each returns when the server accepts clients again."""

import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from harness import Cluster, Connection, wait_until
from pg_test.history.load import Load

BUSY_CLIENTS = "application_name = 'history' AND state = 'active'"
WORKERS = "backend_type = 'queue_ext worker'"
LAUNCHER = "backend_type = 'queue_ext launcher'"


def is_alive(db: Connection) -> bool:
    with suppress(psycopg.OperationalError):
        db.execute("SELECT")
    return not db.closed


def come_back(cluster: Cluster) -> None:
    """Waits out crash recovery, and starts the server if it gave up."""

    def accepts() -> bool:
        cluster.start()
        with suppress(psycopg.OperationalError), cluster.connect():
            return True
        return False

    wait_until(accepts, timeout=120, message="the server to accept connections")


@contextmanager
def crash(cluster: Cluster, *expected: str) -> Iterator[Connection]:
    """The block must crash the server, which is seen by the loss of the connection it is given.

    `expected` is what that may put in the log, as for `Cluster.expecting`.
    """
    witness = cluster.connect()
    with cluster.expecting(*expected):
        yield witness
        wait_until(lambda: not is_alive(witness), message="the crash")
    come_back(cluster)


def kill(cluster: Cluster, condition: str) -> None:
    """Sends SIGKILL to a process that `condition` finds in pg_stat_activity."""

    def strike() -> bool:
        try:
            found = db.execute(f"SELECT pid FROM pg_stat_activity WHERE {condition}").fetchone()
        except psycopg.OperationalError:
            return True
        # A short-lived worker may have exited meanwhile. Only the crash shows that one was hit.
        if found:
            with suppress(ProcessLookupError):
                os.kill(found[0], signal.SIGKILL)
        return False

    with crash(cluster, "was terminated by signal 9:") as db:
        wait_until(strike, timeout=60, interval=0.002, message=condition)


def kill_backend(load: Load) -> None:
    kill(load.site.cluster, BUSY_CLIENTS)


def kill_worker(load: Load) -> None:
    kill(load.site.cluster, WORKERS)


def kill_launcher(load: Load) -> None:
    kill(load.site.cluster, LAUNCHER)


def kill_postmaster(load: Load) -> None:
    with crash(load.site.cluster):
        load.site.cluster.kill()


def shut_down_immediately(load: Load) -> None:
    with crash(load.site.cluster):
        load.site.cluster.stop("immediate")


def _interrupt(load: Load, function: str, condition: str, done: Callable[[int], bool]) -> None:
    """Signals what `condition` finds, again and again, until `done` is content with the count."""
    query = f"SELECT FROM pg_stat_activity WHERE CASE WHEN {condition} THEN {function}(pid) END"
    with load.site.cluster.connect() as db:
        wait_until(lambda: done(db.execute(query).rowcount), 60, 0.01, f"{function} to hit")


def _interrupt_clients(load: Load, function: str, sqlstate: str) -> None:
    transactions = load.history.transactions
    first = len(transactions)

    def hit_enough(_: int) -> bool:
        return sum(transaction.error == sqlstate for transaction in transactions[first:]) >= 10

    _interrupt(load, function, BUSY_CLIENTS, hit_enough)


def cancel_calls(load: Load) -> None:
    _interrupt_clients(load, "pg_cancel_backend", "57014")


def terminate_calls(load: Load) -> None:
    _interrupt_clients(load, "pg_terminate_backend", "57P01")


def terminate_worker(load: Load) -> None:
    _interrupt(load, "pg_cancel_backend", WORKERS, bool)
    _interrupt(load, "pg_terminate_backend", WORKERS, bool)


def fail_over(load: Load) -> None:
    primary = load.site.cluster
    standby = primary.standby(synchronous=True)
    load.advance(100)
    primary.kill()
    standby.promote()
    load.site.clusters.append(standby)
    shutil.rmtree(primary.data_dir, ignore_errors=True)
