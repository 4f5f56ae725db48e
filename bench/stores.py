"""Where a contender's own programs keep their jobs: a database of the lab, or a Redis."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from bench import machine, peers, redis
from bench.fixture import Database, Fixture
from bench.lab import Lab
from harness import ROOT


@dataclass(frozen=True)
class Store:
    #: The environment that leads a program to it.
    env: dict[str, str]
    #: Of the server that holds the jobs, with all its processes.
    cpu_seconds: Callable[[], float]
    #: How many jobs are unfinished, and how many of those are claimed.
    census: Callable[[], tuple[int, int]]
    #: None for Redis.
    db: Database | None = None


@contextmanager
def store(lab: Lab, fixture: Fixture, queues: Sequence[str] = ("bench",)) -> Iterator[Store]:
    """A filled store for one run. The census at its end is the caller's to take."""
    contender = fixture.contender
    loads = fixture.loads if contender.loads_itself else ()
    rest = replace(fixture, loads=()) if loads else fixture
    with _on_redis(queues) if contender.on_redis else _on_postgres(lab, rest) as opened:
        for load in loads:
            assert contender.program is not None
            arguments = ["load", str(load.count), fixture.payload]
            peers.run(*contender.program(), *arguments, cwd=ROOT, env=opened.env)
            if opened.db:
                opened.db.connection.execute("VACUUM ANALYZE")
        yield opened


@contextmanager
def _on_postgres(lab: Lab, fixture: Fixture) -> Iterator[Store]:
    with lab.database(fixture, census=False) as db:
        yield Store(db.cluster.env(db.name), lab.cpu_seconds, db.census, db)


@contextmanager
def _on_redis(queues: Sequence[str]) -> Iterator[Store]:
    """The keys are BullMQ's."""
    claimed = [f"LLEN bull:{queue}:active" for queue in queues]
    others = [f"LLEN bull:{queue}:wait" for queue in queues] + [
        f"ZCARD bull:{queue}:{state}"
        for queue in queues
        for state in ["prioritized", "delayed", "failed"]
    ]
    with redis.start() as server:
        yield Store(
            {**os.environ, "REDIS_SOCKET": str(server.socket)},
            lambda: machine.server_cpu_seconds(server.pid),
            lambda: (server.total(claimed + others), server.total(claimed)),
        )
