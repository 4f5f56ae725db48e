"""A client that minds its own queues, and times every call that it makes."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from bench.fixture import CheckFailed, Database
from bench.loop import WARM_UP_ROUNDS
from harness import Connection

KINDS = ["plain", "grouped", "dependent"]
JOBS_PER_ROUND = 4
PATIENCE_SECONDS = 600


class Probe:
    def __init__(self, db: Database, connection: Connection) -> None:
        self._connection = connection
        self._sql = {call: db.sql[f"probe_{call}"] for call in ["push", "claim", "ack"]}
        self.jobs = 0
        #: The seconds that the slowest call took, by kind of job.
        self.worst = dict.fromkeys(KINDS, 0.0)

    def round(self) -> None:
        """One plain job, one in a group, and one that depends on another: each call one commit."""
        self._push("plain")
        self._finish("plain")
        self._push("grouped", group="g")
        self._finish("grouped")
        self._push("dependent", parents=[self._push("dependent")])
        self._finish("dependent")
        self._finish("dependent")
        self.jobs += JOBS_PER_ROUND

    def warm_up(self) -> None:
        for _ in range(2 * WARM_UP_ROUNDS):
            self.round()
        self.jobs, self.worst = 0, dict.fromkeys(KINDS, 0.0)

    def _push(self, kind: str, group: str | None = None, parents: list[int] | None = None) -> int:
        return int(self._call(kind, "push", group=group, parents=parents))

    def _finish(self, kind: str) -> None:
        self._call(kind, "ack", receipt=self._call(kind, "claim"))

    def _call(self, kind: str, call: str, **values: object) -> Any:
        """A claim lasts until it has the job: a turn that comes late holds the probe up too."""
        started, values["queue"] = time.perf_counter(), f"probe_{kind}"
        while not (row := self._connection.execute(self._sql[call], values).fetchone()):
            if time.perf_counter() - started > PATIENCE_SECONDS:
                raise CheckFailed(f"the probe's {kind} job never came")
        self.worst[kind] = max(self.worst[kind], time.perf_counter() - started)
        return row[0]


@contextmanager
def probing(db: Database) -> Iterator[Probe]:
    """Keeps a warm probe going round until the block ends, and lets it finish its last round.

    It commits asynchronously, since a wait for a busy disk would hide any wait for a lock.
    """
    stop = threading.Event()
    with db.connect() as connection, ThreadPoolExecutor(1) as thread:
        connection.execute("SET synchronous_commit = off")
        probe = Probe(db, connection)
        probe.warm_up()

        def go_round() -> None:
            while not stop.is_set():
                probe.round()

        going = thread.submit(go_round)
        try:
            yield probe
        finally:
            stop.set()
        going.result()
