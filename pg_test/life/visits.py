"""Knowing that the worker has had its chance, for tests of what it must not do."""

import re

from harness import Cluster, Queue, wait_until


def await_visits(cluster: Cluster, q: Queue, count: int = 2) -> None:
    """Returns after that many visits to the database, all but the first of them begun since."""
    database = q.db.info.dbname
    start = len(cluster.log())
    # Only this database's visits then log their end.
    q.run(f"ALTER DATABASE {database} SET log_min_messages = debug3")

    def has_visited() -> bool:
        q.run("SELECT queue_ext.call_worker()")
        ends = re.findall(r"queue_ext worker\b.* proc_exit\(0\)", cluster.log()[start:])
        return len(ends) >= count

    wait_until(has_visited, timeout=60, interval=0.05, message="the worker's visits")
    q.run(f"ALTER DATABASE {database} RESET log_min_messages")
