"""What health says of the worker, and knowing that it has had its chance to do what it must not."""

import re
from collections.abc import Callable
from typing import Any

from harness import Cluster, Queue, wait_until

CALL_WORKER = "SELECT queue_ext.call_worker()"


def worker_check(q: Queue) -> Any:
    return next(check for check in q.call("health") if check.name == "worker")


def log_visits(q: Queue) -> None:
    """Only this database's visits then log their end."""
    q.run(f"ALTER DATABASE {q.db.info.dbname} SET log_min_messages = debug3")


def await_logged_visits(
    cluster: Cluster, call: Callable[[], object], count: int, start: int = 0
) -> None:
    """Makes `call` for a visit until the log, from `start` on, has the ends of that many."""

    def has_visited() -> bool:
        call()
        ends = re.findall(r"queue_ext worker\b.* proc_exit\(0\)", cluster.log()[start:])
        return len(ends) >= count

    wait_until(has_visited, timeout=60, interval=0.05, message="the worker's visits")


def await_visits(cluster: Cluster, q: Queue, count: int = 2) -> None:
    """Returns after that many visits to the database, all but the first of them begun since."""
    start = len(cluster.log())
    log_visits(q)
    await_logged_visits(cluster, lambda: q.run(CALL_WORKER), count, start)
    q.run(f"ALTER DATABASE {q.db.info.dbname} RESET log_min_messages")
