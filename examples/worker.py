"""A worker to copy into production: give it a queue and a function.

    Worker("mail", send_mail).run()

One call acks what it has done, claims more and sleeps if there is none. A heartbeat renews the
leases of the jobs it holds, and it reconnects after an outage. On SIGTERM it hands back the jobs it
has not started, finishes the one in hand and returns.
Delivery is at least once, so the function must be safe to run twice for one job.

When a heartbeat finds the job in hand cancelled, timed out or stale, the worker raises
`Interrupted` in the function, by way of SIGUSR1. That reaches as far as Ctrl-C would:

- It ends Python code, sleeps, and waits for a socket or a lock. It undoes nothing, and leaves alone
  any thread that the function has started.
- It cannot end a call into C that ignores signals, and the function may catch it. If the function
  still runs after `grace`, the process exits with status 1. So run it under a supervisor.
- Nothing is interrupted while the database is out of reach, or while C code holds the GIL.
"""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from datetime import timedelta
from queue import SimpleQueue
from typing import Any, NoReturn

import psycopg
from psycopg.types.json import Jsonb

log = logging.getLogger("worker")

NEXT = """
    SELECT id, receipt, payload, attempt, coalesce(headers, '{}'), coalesce(checkpoints, '{}'),
           lease_until - clock_timestamp()
    FROM queue_next(%s, %s, queue => %s, ack => %s, lease => %s, wait => '2 seconds')
"""  # The wait is also the longest that an idle worker takes to notice SIGTERM.

# A 'busy' job has no lease_until. Reckoning with 3 seconds has it tried again in one.
HEARTBEAT = """
    SELECT status, coalesce(lease_until - clock_timestamp(), '3 seconds')
    FROM queue_heartbeat(%s, %s)
"""


@dataclass(frozen=True)
class Job:
    id: int
    receipt: str
    payload: Any
    attempt: int
    headers: dict[str, Any] = field(default_factory=dict)
    checkpoints: dict[str, Any] = field(default_factory=dict)  # As they were at the claim.


class PermanentError(Exception):
    """Raise this when no retry can help: the job is dead at once."""


class Interrupted(KeyboardInterrupt):
    """The job is no longer ours. Its base class has psycopg cancel a query that is under way."""


@dataclass
class Worker:
    queue: str
    handle: Callable[[Job], object]  # Returns the job's result, or None to store none.
    batch: int = 10  # Make it 1 for jobs with a timeout, which counts from the claim.
    lease: timedelta = timedelta(seconds=30)  # How long a crash delays a job.
    dsn: str = ""  # Empty: PGHOST, PGDATABASE and so on.
    grace: timedelta = timedelta(seconds=10)  # How long an interrupted handler has to clean up.

    def run(self) -> None:
        """Work until SIGTERM or SIGINT. Call it from the main thread."""
        self.main_thread = threading.get_ident()
        self.stopping = False
        self.done: list[str] = []  # Receipts, for the next call to ack.
        self.lost: set[str] = set()  # This batch's receipts that no longer hold.
        self.interruptible: Job | None = None
        self.connection: psycopg.Connection | None = None
        self.inbox: SimpleQueue[tuple[Job, futures.Future[object]] | None] = SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.stop)
        signal.signal(signal.SIGUSR1, self.interrupt)
        # Python can interrupt only its main thread. So jobs run here, and a second thread talks to
        # the database.
        with futures.ThreadPoolExecutor(max_workers=1) as thread:
            serving = thread.submit(self.serve)
            serving.add_done_callback(lambda _: self.inbox.put(None))
            for job, outcome in iter(self.inbox.get, None):
                try:
                    outcome.set_result(self.attempt(job))
                except BaseException as error:
                    outcome.set_exception(error)
        serving.result()

    def attempt(self, job: Job) -> object:
        try:
            self.interruptible = job
            return self.handle(job)
        finally:
            self.interruptible = None

    def interrupt(self, *_signal: object) -> None:
        # The signal may arrive late, when the next job has begun.
        if self.interruptible and self.interruptible.receipt in self.lost:
            self.interruptible = None  # Only once, so that the handler can clean up.
            raise Interrupted

    def stop(self, *_signal: object) -> None:
        self.stopping = True

    # The rest runs on the second thread.

    def serve(self) -> None:
        name = f"{socket.gethostname()}:{os.getpid()}"
        while not self.stopping:
            rows = self.call(NEXT, name, self.batch, self.queue, self.done, self.lease)
            self.done, self.lost = [], set()
            self.plan_heartbeat([row[-1] for row in rows])
            waiting = [Job(*row[:-1]) for row in rows]
            while waiting and not self.stopping:
                self.work(waiting.pop(0), waiting)
            self.release(waiting)
        self.ack_done()
        if self.connection:
            self.connection.close()

    def work(self, job: Job, waiting: list[Job]) -> None:
        """Have the main thread run a job. Meanwhile, look after it and the rest of its batch."""
        outcome: futures.Future[object] = futures.Future()
        self.inbox.put((job, outcome))
        held_at = time.monotonic()
        finished = False
        while not finished:
            finished = bool(futures.wait([outcome], timeout=0.1).done)
            if self.stopping:
                self.release(waiting)
            if not finished:
                self.ack_done()  # They must not wait for a slow job.
            if time.monotonic() >= self.heartbeat_at:
                self.ack_done()
                self.heartbeat([it for it in [job, *waiting] if it.receipt not in self.lost])
                waiting[:] = [it for it in waiting if it.receipt not in self.lost]
            if job.receipt not in self.lost:
                held_at = time.monotonic()
            elif not outcome.done():
                if time.monotonic() - held_at > self.grace.total_seconds():
                    self.give_up(job, waiting)
                if self.interruptible:
                    signal.pthread_kill(self.main_thread, signal.SIGUSR1)
        if job.receipt not in self.lost:
            self.finish(job, outcome)

    def heartbeat(self, jobs: list[Job]) -> None:
        rows = self.call(HEARTBEAT, [job.receipt for job in jobs], self.lease)
        for job, (status, _) in zip(jobs, rows, strict=True):
            if status not in ("held", "busy"):
                log.warning("job %s is no longer ours: %s", job.id, status)
                self.lost.add(job.receipt)
        self.plan_heartbeat([left for _, left in rows])

    def plan_heartbeat(self, leases_left: list[timedelta]) -> None:
        """A timeout cuts a lease short, so the beats quicken as it nears and notice it promptly."""
        shortest = min(leases_left, default=self.lease)
        self.heartbeat_at = time.monotonic() + shortest.total_seconds() / 3

    def give_up(self, job: Job, waiting: list[Job]) -> NoReturn:
        """Only the end of the process can stop this handler."""
        log.critical("job %s: its handler does not stop, so the worker exits", job.id)
        self.stopping = True
        try:
            self.release(waiting)
        finally:
            os._exit(1)

    def ack_done(self) -> None:
        if self.done:
            self.call("SELECT queue_ack_many(%s)", self.done)
            self.done = []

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
