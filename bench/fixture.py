"""A contender's database, and the jobs that are in it before a run."""

import base64
import json
import random
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from bench.contenders import Contender
from bench.machine import CORES
from bench.statements import Statements
from harness import Cluster, Connection

BACKLOG = 10_000

#: The most jobs that one statement loads or claims.
CHUNK = 10_000


class CheckFailed(Exception):
    """A run did not do the work that its figure would stand for."""


@dataclass(frozen=True)
class Load:
    count: int = BACKLOG
    queue: str = "bench"
    variant: str = ""
    #: Seconds until the jobs are due.
    delay: int = 0
    #: How many of them are claimed, and never acked.
    held: int = 0
    #: Jobs that the statement adds on top of `count`.
    extra: int = 0


@dataclass(frozen=True, eq=False)
class Fixture:
    contender: Contender
    loads: tuple[Load, ...] = (Load(),)
    #: The variants and values of its statements.
    variants: tuple[str, ...] = ()
    values: Mapping[str, object] = field(default_factory=dict)
    #: Server settings for this database.
    settings: Mapping[str, str] = field(default_factory=dict)
    payload_bytes: int = 100
    #: The keys beside `payload` of each job in pgbench's `:jobs`, which is for `queue_push_jobs`.
    job_options: Mapping[str, object] = field(default_factory=dict)
    #: Whether it is loaded once for the scenario, not anew for each run.
    shared: bool = False

    @property
    def payload(self) -> str:
        """A JSON object of `payload_bytes`, random so that compression gains nothing."""
        text = base64.b64encode(random.Random(0).randbytes(self.payload_bytes)).decode()
        return json.dumps({"text": text[: self.payload_bytes - len('{"text": ""}')]})


class Database:
    def __init__(self, cluster: Cluster, name: str, fixture: Fixture, sql: Statements) -> None:
        self.cluster = cluster
        self.name = name
        self.fixture = fixture
        defaults = {"queue_name": "bench", "batch": 1, "keys": 1, "payload": f"'{fixture.payload}'"}
        self.sql = sql.using(*fixture.variants, **{**defaults, **fixture.values})
        self.connection = self.connect()
        #: What the census must find. A run that adds or removes jobs says so here.
        self.unfinished = 0
        self.held = 0

    def connect(self, **options: Any) -> Connection:
        return self.cluster.connect(self.name, **options)

    def row(self, statement: str) -> tuple[Any, ...]:
        return self.connection.execute(self.sql[statement], prepare=False).fetchall()[0]

    def fill(self) -> None:
        if setup := self.sql["setup"]:
            self.connection.execute(setup)
        if self.fixture.contender.has_backlog:
            for load in self.fixture.loads:
                self.load(load)
        self.connection.execute("VACUUM ANALYZE")

    def load(self, load: Load) -> None:
        sql = self.sql.using(load.variant, queue_name=load.queue, delay=load.delay)
        chunks = [
            sql.using(first=first + 1, last=min(first + CHUNK, load.count))["load"]
            for first in range(0, load.count, CHUNK)
        ]
        with ThreadPoolExecutor(CORES) as pool:
            list(
                pool.map(self._execute_all, filter(None, (chunks[i::CORES] for i in range(CORES))))
            )
        for taken in range(0, load.held, CHUNK):
            self.connection.execute(sql.using(batch=min(CHUNK, load.held - taken))["claim"])
        self.unfinished += load.count + load.extra
        self.held += load.held

    def census(self) -> tuple[int, int]:
        unfinished, held = self.row("census")
        return int(unfinished), int(held)

    def check_census(self) -> None:
        found, expected = self.census(), (self.unfinished, self.held)
        if found != expected:
            raise CheckFailed(f"(unfinished, claimed) jobs are {found}, not {expected}")

    def _execute_all(self, statements: list[str]) -> None:
        with self.connect(options="-c synchronous_commit=off") as connection:
            for statement in statements:
                connection.execute(statement)
