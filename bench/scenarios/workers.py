"""The libraries' own workers drain a backlog with an empty handler, beside ours."""

import sys
from functools import partial

from bench import peers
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
from bench.drain import drain
from bench.fixture import Fixture, Load
from bench.model import Case, Plan, Scenario
from bench.targets import ratio_to_best


def cases(plan: Plan) -> list[Case]:
    many, few = plan.size(100_000, smoke=20_000), plan.size(3_000, smoke=300)

    def ours(language: str, command: Command) -> Case:
        run = partial(drain, Fixture(QUEUE_EXT, (Load(many),)), command)
        return Case(f"queue_ext, {language}", QUEUE_EXT, run, 1.5 + many / 50_000)

    def library(contender: Contender, jobs: int, seconds: float) -> Case:
        assert contender.program is not None
        run = partial(drain, Fixture(contender, (Load(jobs),)), contender.program)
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
