"""Python workers drain a backlog of workflows, each of three empty steps with a checkpoint.

Both sides have the same processes, threads and number of workflows in hand, and a connection for
each thread. Each step's result is a durable commit of its own, before the next step begins. Both
claim many workflows at once. DBOS commits each workflow's end on its own and keeps its record,
where a thread of ours acks what it has finished with its next claim, which removes those jobs.
"""

import sys
from functools import partial

from bench import peers
from bench.contenders import DBOS, QUEUE_EXT, Command, Contender
from bench.drain import drain
from bench.fixture import Fixture, Load
from bench.model import Case, Plan, Scenario
from bench.targets import best_to_best
from bench.workers.steps import IN_HAND, STEPS

#: In each process.
THREADS = [4, 16, 64]

#: DBOS takes far longer than this to run what it has in hand, so its threads never lack work.
POLL_SECONDS = 0.1


def name(contender: Contender, threads: int) -> str:
    return f"{contender.name}, {threads} threads"


def case(contender: Contender, program: Command, threads: int, jobs: int, seconds: float) -> Case:
    values = {"in_hand": IN_HAND, "poll": POLL_SECONDS}
    fixture = Fixture(contender, (Load(jobs),), ("steps",), values)
    run = partial(drain, fixture, lambda: [*program(), str(threads)], steps=len(STEPS))
    return Case(name(contender, threads), contender, run, seconds)


def cases(plan: Plan) -> list[Case]:
    """Each side's backlog lasts it some seconds."""
    many, few = plan.pick(10_000, 3_000, 1_000), plan.pick(2_500, 800, 300)
    sides: list[tuple[Contender, Command, int, float]] = [
        (QUEUE_EXT, lambda: [sys.executable, "-m", "bench.workers.queue_ext_steps"], many, 2_000),
        (DBOS, lambda: peers.python_program("dbos_steps"), few, 350),
    ]
    return [
        case(contender, program, threads, jobs, 3 + jobs / rate)
        for contender, program, jobs, rate in sides
        for threads in THREADS
    ]


SCENARIOS = [
    Scenario(
        "workflows",
        "Workflows of three checkpointed steps, Python workers",
        cases,
        [
            best_to_best(
                [name(QUEUE_EXT, threads) for threads in THREADS],
                [name(DBOS, threads) for threads in THREADS],
                "queue_ext at its best ÷ dbos at its best",
                "≥ 10",
            )
        ],
    )
]
