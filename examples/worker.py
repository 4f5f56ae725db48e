"""A worker to copy into production: give it a queue and a function.

    Worker("mail", send_mail).run()

One call acks what it has done, claims more and sleeps if there is none. It renews the leases of the
jobs it holds, and reconnects after an outage. On SIGTERM it hands back the jobs it has not started,
finishes the one in hand and returns.
Delivery is at least once, so the function must be safe to run twice for one job.
"""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

log = logging.getLogger("worker")

NEXT = """
    SELECT id, receipt, payload, attempt
    FROM queue_next(%s, %s, queue => %s, ack => %s, lease => %s, wait => '2 seconds')
"""  # The wait is also the longest that an idle worker takes to notice SIGTERM.


@dataclass(frozen=True)
class Job:
    id: int
    receipt: str
    payload: Any
    attempt: int


class PermanentError(Exception):
    """Raise this when no retry can help: the job is dead at once."""


@dataclass
class Worker:
    queue: str
    handle: Callable[[Job], object]  # Returns the job's result, or None to store none.
    batch: int = 10
    lease: timedelta = timedelta(seconds=30)  # How long a crash delays a job.
    dsn: str = ""  # Empty: PGHOST, PGDATABASE and so on.

    def run(self) -> None:
        """Work until SIGTERM or SIGINT. Call it from the main thread."""
        self.stopping = False
        self.done: list[str] = []  # Receipts, for the next call to ack.
        self.connection: psycopg.Connection | None = None
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.stop)
        name = f"{socket.gethostname()}:{os.getpid()}"
        # Jobs run on a second thread, which leaves this one free to renew leases.
        with futures.ThreadPoolExecutor(max_workers=1) as thread:
            while not self.stopping:
                rows = self.call(NEXT, name, self.batch, self.queue, self.done, self.lease)
                self.done = []
                self.work([Job(*row) for row in rows], thread)
        self.ack_done()
        if self.connection:
            self.connection.close()

    def stop(self, *_signal: object) -> None:
        self.stopping = True

    def work(self, waiting: list[Job], thread: futures.Executor) -> None:
        """Run one claimed batch, in order."""
        renewed_at = time.monotonic()
        while waiting and not self.stopping:
            job = waiting.pop(0)
            outcome = thread.submit(self.handle, job)
            finished = False
            while not finished:
                finished = bool(futures.wait([outcome], timeout=0.1).done)
                if self.stopping:
                    self.release(waiting)
                if not finished:
                    self.ack_done()  # They must not wait for a slow job.
                if time.monotonic() - renewed_at > self.lease.total_seconds() / 3:
                    renewed_at = time.monotonic()
                    self.ack_done()
                    self.renew(job)
                    waiting = [other for other in waiting if self.renew(other)]
            self.finish(job, outcome)
        self.release(waiting)

    def ack_done(self) -> None:
        if self.done:
            self.call("SELECT queue_ack_many(%s)", self.done)
            self.done = []

    def renew(self, job: Job) -> bool:
        """False if the job is no longer ours: cancelled, or claimed by another worker."""
        return bool(self.call("SELECT queue_extend(%s, %s)", job.receipt, self.lease)[0][0])

    def release(self, waiting: list[Job]) -> None:
        while waiting:
            self.call("SELECT queue_release(%s)", waiting.pop(0).receipt)

    def finish(self, job: Job, outcome: futures.Future[object]) -> None:
        try:
            result = outcome.result()
            if result is None:
                self.done.append(job.receipt)
            elif not self.call("SELECT queue_ack(%s, %s)", job.receipt, Jsonb(result))[0][0]:
                log.warning("job %s: its receipt no longer held", job.id)
        except Exception as error:  # The handler's, or that of a result that cannot be stored.
            log.exception("job %s failed on attempt %s", job.id, job.attempt)
            # PostgreSQL's text takes neither NUL nor invalid UTF-8.
            text = f"{type(error).__name__}: {error}".replace("\0", "")
            self.call(
                "SELECT queue_fail(%s, %s, outcome => %s)",
                job.receipt,
                text.encode(errors="replace").decode(),
                "dead" if isinstance(error, PermanentError) else "retry",
            )

    def connect(self) -> psycopg.Connection:
        # No prepared statements: behind a pooler, each transaction may get another session.
        return psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None, connect_timeout=5)

    def call(self, query: str, *arguments: object) -> list[tuple[Any, ...]]:
        """Run one statement as its own transaction, on a new connection if the old one broke.

        Repeating is safe: a receipt outlives the connection and counts once, and the jobs of a
        claim whose answer was lost come back when their leases end.
        """
        pause = 0.1
        while True:
            try:
                if self.connection is None or self.connection.closed:
                    self.connection = self.connect()
                return self.connection.execute(query, arguments).fetchall()
            except psycopg.OperationalError as error:
                if self.connection and not self.connection.closed:
                    raise  # The statement is at fault, not the connection.
                if self.stopping and pause == 5:
                    raise  # An outage must not hold up a shutdown for long.
                log.warning("no connection, trying again in %.1f s: %s", pause, error)
                time.sleep(pause)
                pause = min(pause * 2, 5)


def greet(job: Job) -> dict[str, str]:
    """Your work goes here."""
    return {"greeting": f"Hello, {job.payload['name']}"}


if __name__ == "__main__":
    Worker("greetings", greet).run()
