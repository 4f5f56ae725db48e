"""Who is measured. What each one sends to the server is in its files under `sql/`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import peers

Command = Callable[[], list[str | Path]]


def _sql_array(payload: str, count: int) -> str:
    return "{" + ",".join([json.dumps(payload)] * count) + "}"


def _json_array(payload: str, count: int) -> str:
    return "[" + ",".join([payload] * count) + "]"


def _pg_boss_jobs(payload: str, count: int) -> str:
    return _json_array(f'{{"data":{payload}}}', count)


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    #: Its files under `sql/`.
    files: tuple[str, ...]
    #: Writes a batch of payloads as its push takes them.
    encode_batch: Callable[[str, int], str] = _sql_array
    #: Fetches a script that creates its schema.
    script: Callable[[], str] | None = None
    #: Its program in `workers/`. Given `install`, that creates its schema and prints statements.
    program: Command | None = None
    #: Asked where its SQL has no `version`.
    version: Callable[[], str] | None = None
    #: The extension that the server must have for it.
    extension: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    has_backlog: bool = True
    #: Whether its backlog is pushed by its program, given `load`, and not by SQL.
    loads_itself: bool = False
    #: Whether it keeps its jobs in Redis, and so has no schema and no statements.
    on_redis: bool = False


#: What a careful author pins, so that statistics cannot spoil a prepared plan.
_PINNED_PLANS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
}

QUEUE_EXT = Contender(
    "queue_ext",
    ("queue_ext", "mix/queue_ext", "tenants", "dormant", "producing", "group_limits"),
    _json_array,
)
PGMQ = Contender(
    "pgmq", ("pgmq", "mix/pgmq"), script=peers.pgmq_script, version=lambda: peers.PGMQ_VERSION
)
#: pgmq's own statements, on our extension that offers its SQL.
AS_PGMQ = Contender(
    "queue_ext_pgmq", ("pgmq",), script=lambda: "CREATE EXTENSION queue_ext_pgmq CASCADE"
)
GRAPHILE_WORKER = Contender(
    "graphile-worker",
    ("graphile_worker",),
    program=lambda: peers.node_program("graphile_worker.mjs"),
    version=lambda: peers.npm_version("graphile-worker"),
)
PG_BOSS = Contender(
    "pg-boss",
    ("pg_boss",),
    _pg_boss_jobs,
    program=lambda: peers.node_program("pg_boss.mjs"),
    version=lambda: peers.npm_version("pg-boss"),
)
DBOS = Contender(
    "dbos",
    ("dbos",),
    program=lambda: peers.python_program("dbos_worker"),
    version=lambda: peers.pypi_version("dbos"),
)
AWA = Contender(
    "awa",
    ("awa",),
    program=lambda: peers.python_program("awa_worker"),
    version=lambda: peers.pypi_version("awa-pg"),
    loads_itself=True,
)
BULLMQ = Contender(
    "bullmq",
    (),
    program=lambda: peers.node_program("bullmq.mjs"),
    version=lambda: f"{peers.npm_version('bullmq')} and Redis {peers.redis_version()}",
    loads_itself=True,
    on_redis=True,
)
HAND_TUNED = Contender(
    "hand-tuned", ("table", "hand_tuned", "mix/hand_tuned"), settings=_PINNED_PLANS
)
NAIVE = Contender("naive", ("table", "naive"))
PGQ = Contender("pgq", ("pgq",), extension="pgq", has_backlog=False)
BARE = Contender("bare", ("table", "bare"), settings=_PINNED_PLANS)

#: The job queues that pgbench can drive.
SQL_QUEUES = (PGMQ, GRAPHILE_WORKER, PG_BOSS)
JOB_QUEUES = (*SQL_QUEUES, DBOS, AWA, BULLMQ)
#: Who runs the loop in most scenarios.
FIELD = (QUEUE_EXT, *SQL_QUEUES, HAND_TUNED)
ALL = (QUEUE_EXT, AS_PGMQ, *JOB_QUEUES, HAND_TUNED, NAIVE, PGQ, BARE)
