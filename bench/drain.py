"""Times worker programs while they drain a backlog, and checks what their handlers saw."""

import queue
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench import loop
from bench.contenders import Command
from bench.fixture import CheckFailed, Fixture
from bench.lab import Lab
from bench.machine import CORES
from bench.model import Run
from bench.stores import Store, store
from harness import ROOT, wait_until

PROCESSES = min(CORES, 4)

#: Each item is the ids that a worker has handled since its last report.
Reports = queue.Queue[list[str]]


@contextmanager
def worker(jobs: Store, command: Command, reports: Reports) -> Iterator[None]:
    """Runs a worker until the block ends. workers/protocol.py is the other side."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*command(), "work"], stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=jobs.env
    ) as process:
        assert process.stdin is not None

        def listen() -> None:
            for line in process.stdout or ():
                reports.put(line.split())

        listener = threading.Thread(target=listen)
        listener.start()
        try:
            yield
            process.stdin.close()
            if process.wait(timeout=60) != 0:
                raise CheckFailed(f"a worker ended with status {process.returncode}")
        finally:
            process.kill()
            listener.join()


def read(lab: Lab, jobs: Store) -> loop.Reading:
    if jobs.db:
        return loop.read(lab, jobs.db, 0)
    return loop.Reading(time.monotonic(), 0, 0, jobs.cpu_seconds())


def drain(fixture: Fixture, command: Command, lab: Lab, steps: int = 0) -> Run:
    """Times from the first report, so that starting up is free, until the last ack is stored.

    A handler with steps reports each of them, as `id/step`, and must have stored each.
    """
    jobs, calls_each = sum(load.count for load in fixture.loads), max(steps, 1)
    reports: Reports = queue.Queue()
    with store(lab, fixture) as backlog, ExitStack() as workers:
        for _ in range(PROCESSES):
            workers.enter_context(worker(backlog, command, reports))
        handled = reports.get(timeout=60)
        head_start, first = len(handled) // calls_each, read(lab, backlog)
        while len(handled) < jobs * calls_each:
            handled += reports.get(timeout=60)

        def reading_if_drained() -> loop.Reading | None:
            reading = read(lab, backlog)
            return reading if backlog.census() == (0, 0) else None

        last = wait_until(reading_if_drained, timeout=120, interval=0.005, message="the last ack")
        workers.close()
        if (found := backlog.census()) != (0, 0):
            raise CheckFailed(f"(unfinished, claimed) jobs are {found} after the last ack")
        if steps and (db := backlog.db):
            wait_until(lambda: db.row("stored_steps") == (jobs * steps,), message="stored steps")
    while not reports.empty():
        handled += reports.get()
    check_calls(handled, jobs, calls_each)
    metrics = loop.costs(jobs - head_start, last.time - first.time, first, last)
    if fixture.contender.on_redis:
        del metrics["wal"]
    return Run(metrics)


def check_calls(handled: list[str], jobs: int, calls_each: int) -> None:
    by_job = Counter(call.partition("/")[0] for call in set(handled))
    complete = sum(calls == calls_each for calls in by_job.values())
    if (len(handled), complete) != (jobs * calls_each, jobs):
        raise CheckFailed(f"{len(handled)} handler calls completed {complete} of {jobs} jobs")
