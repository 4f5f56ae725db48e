"""The libraries' own workers drain a backlog with an empty handler, beside ours."""

import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from bench import loop, peers
from bench.contenders import (
    AWA,
    BULLMQ,
    DBOS,
    GRAPHILE_WORKER,
    PG_BOSS,
    QUEUE_EXT,
    Command,
    Contender,
)
from bench.fixture import CheckFailed, Fixture, Load
from bench.lab import Lab
from bench.machine import CORES
from bench.model import Case, Plan, Run, Scenario
from bench.stores import Store, store
from bench.targets import ratio_to_best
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


def drain(contender: Contender, command: Command, jobs: int, lab: Lab) -> Run:
    """Times from the first report, so that starting up is free, until the last ack is stored."""
    reports: Reports = queue.Queue()
    with store(lab, Fixture(contender, (Load(jobs),))) as backlog, ExitStack() as workers:
        for _ in range(PROCESSES):
            workers.enter_context(worker(backlog, command, reports))
        handled = reports.get(timeout=60)
        head_start, first = len(handled), read(lab, backlog)
        while len(handled) < jobs:
            handled += reports.get(timeout=60)

        def reading_if_drained() -> loop.Reading | None:
            reading = read(lab, backlog)
            return reading if backlog.census() == (0, 0) else None

        last = wait_until(reading_if_drained, timeout=120, interval=0.005, message="the last ack")
        workers.close()
        if (found := backlog.census()) != (0, 0):
            raise CheckFailed(f"(unfinished, claimed) jobs are {found} after the last ack")
    while not reports.empty():
        handled += reports.get()
    if not len(handled) == len(set(handled)) == jobs:
        raise CheckFailed(f"{len(handled)} handler calls for {len(set(handled))} of {jobs} jobs")
    metrics = loop.costs(jobs - head_start, last.time - first.time, first, last)
    if contender.on_redis:
        del metrics["wal"]
    return Run(metrics)


def cases(plan: Plan) -> list[Case]:
    many, few = plan.size(100_000, smoke=20_000), plan.size(3_000, smoke=300)

    def ours(language: str, command: Command) -> Case:
        run = partial(drain, QUEUE_EXT, command, many)
        return Case(f"queue_ext, {language}", QUEUE_EXT, run, 1.5 + many / 50_000)

    def library(contender: Contender, jobs: int, seconds: float) -> Case:
        assert contender.program is not None
        run = partial(drain, contender, contender.program, jobs)
        return Case(contender.name, contender, run, seconds)

    return [
        ours("Node", lambda: peers.node_program("queue_ext.mjs")),
        library(GRAPHILE_WORKER, many, 1.5 + many / 20_000),
        library(PG_BOSS, many, 1.5 + many / 15_000),
        library(BULLMQ, many, 4 + many / 8_000),
        ours("Python", lambda: [sys.executable, "-m", "bench.workers.queue_ext_worker"]),
        library(DBOS, few, 3 + few / 800),
        library(AWA, many, 3 + many / 8_000),
    ]


NODE_LIBRARIES = [GRAPHILE_WORKER.name, PG_BOSS.name, BULLMQ.name]
PYTHON_LIBRARIES = [DBOS.name, AWA.name]

SCENARIOS = [
    Scenario(
        "workers",
        "Each library's own workers, with an empty handler",
        cases,
        [
            ratio_to_best(
                "queue_ext, Node",
                NODE_LIBRARIES,
                "best Node library",
                "> 1",
            ),
            ratio_to_best("queue_ext, Python", PYTHON_LIBRARIES, "best Python library", "> 1"),
        ],
    )
]
