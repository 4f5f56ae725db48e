"""The two ways to time pgbench: over a window of a running loop, or over a fixed amount of work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench import pgbench
from bench.fixture import Database, Fixture
from bench.lab import Lab
from bench.model import Case, Run
from bench.pgbench import Clients, Pgbench
from harness import PgBouncer

#: A prepared statement settles on its plan at the sixth execution.
WARM_UP_ROUNDS = 6
LONGEST_WARM_UP = 8


@dataclass(frozen=True)
class Reading:
    time: float
    jobs: int
    wal_bytes: int
    cpu_seconds: float

    def rate_since(self, earlier: "Reading") -> float:
        return (self.jobs - earlier.jobs) / (self.time - earlier.time)


def read(lab: Lab, db: Database, batch: int) -> Reading:
    cpu_seconds = lab.cpu_seconds()
    rounds, wal_bytes = db.row("progress")
    return Reading(time.monotonic(), rounds * batch, int(wal_bytes), cpu_seconds)


def costs(jobs: int, seconds: float, first: Reading, last: Reading) -> dict[str, float]:
    return {
        "rate": jobs / seconds,
        "per_core": jobs / (last.cpu_seconds - first.cpu_seconds),
        "wal": (last.wal_bytes - first.wal_bytes) / max(jobs, 1),
    }


@contextmanager
def warmed_up(db: Database, clients: Clients) -> Iterator[Pgbench]:
    """Starts the loop, and yields when its clients have connected and their plans are made."""
    before, _ = db.row("progress")
    with pgbench.start(db, clients) as running:
        deadline = time.monotonic() + LONGEST_WARM_UP
        rounds = 0
        while rounds < WARM_UP_ROUNDS * clients.count and time.monotonic() < deadline:
            time.sleep(0.2)
            running.check_running()
            rounds = db.row("progress")[0] - before
        yield running


def for_seconds(lab: Lab, db: Database, clients: Clients, seconds: float) -> Run:
    with warmed_up(db, clients) as running:
        first = read(lab, db, clients.batch)
        time.sleep(seconds)
        last = read(lab, db, clients.batch)
        errors = running.stop().errors
    db.unfinished += clients.left_behind()
    db.held += clients.left_behind()
    metrics = costs(last.jobs - first.jobs, last.time - first.time, first, last)
    return Run(metrics | {"errors": errors})


def for_jobs(
    lab: Lab, db: Database, clients: Clients, jobs: int, pooler: PgBouncer | None = None
) -> Run:
    rounds_each, left_over = divmod(jobs, clients.count * clients.batch)
    assert not left_over, "every client must make the same number of rounds"
    first = read(lab, db, clients.batch)
    with pgbench.start(db, clients, rounds_each, pooler) as running:
        summary = running.wait()
    last = read(lab, db, clients.batch)
    db.unfinished += {"loop": 0, "drain": -jobs, "push": jobs}[clients.script]
    if clients.script == "loop":
        jobs = last.jobs - first.jobs  # A round whose claim found nothing does not count.
    return Run(costs(jobs, summary.seconds, first, last))


def case(
    fixture: Fixture, clients: Clients, seconds: float, suffix: str = "", by_default: bool = True
) -> Case:
    """The usual case: the loop on a fixture, named after its contender."""

    def run(lab: Lab) -> Run:
        with lab.database(fixture) as db:
            return for_seconds(lab, db, clients, seconds)

    loading = sum(load.count for load in fixture.loads) / 200_000
    return Case(
        fixture.contender.name + suffix,
        fixture.contender,
        run,
        seconds=seconds + 0.4 + clients.count / 100 + (0 if fixture.shared else 0.4 + loading),
        setup_seconds=loading + 0.5 if fixture.shared else 0,
        by_default=by_default,
    )
