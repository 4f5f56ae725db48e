"""Python workers drain a backlog of workflows, each of three empty steps with a checkpoint.

Both sides have the same processes, threads and number of workflows in hand, and a connection for
each thread. Each step's result is a durable commit of its own, before the next step begins. Both
claim many workflows at once. DBOS commits each workflow's end on its own and keeps its record,
where a thread of ours acks what it has finished with its next claim, which removes those jobs.

With shared commits, a thread of ours takes all its workflows through one step, and commits their
checkpoints in one statement. Each is still durable before its workflow's next step.
DBOS has no such call.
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


OURS, SHARED = QUEUE_EXT.name, f"{QUEUE_EXT.name}, shared commits"


def name(side: str, threads: int) -> str:
    return f"{side}, {threads} threads"


def ours(way: str) -> Command:
    return lambda: [sys.executable, "-m", "bench.workers.queue_ext_steps", way]


def side(label: str, contender: Contender, program: Command, jobs: int, rate: float) -> list[Case]:
    """`rate` is an estimate."""
    values = {"in_hand": IN_HAND, "poll": POLL_SECONDS}
    fixture = Fixture(contender, (Load(jobs),), ("steps",), values)

    def case(threads: int) -> Case:
        run = partial(drain, fixture, lambda: [*program(), str(threads)], steps=len(STEPS))
        return Case(name(label, threads), contender, run, 3 + jobs / rate)

    return [case(threads) for threads in THREADS]


def cases(plan: Plan) -> list[Case]:
    """Each side's backlog lasts it some seconds."""
    many, few = plan.pick(10_000, 3_000, 1_000), plan.pick(2_500, 800, 300)
    return [
        *side(OURS, QUEUE_EXT, ours("alone"), many, 2_000),
        *side(SHARED, QUEUE_EXT, ours("together"), 2 * many, 5_000),
        *side(DBOS.name, DBOS, lambda: peers.python_program("dbos_steps"), few, 350),
    ]


SCENARIOS = [
    Scenario(
        "workflows",
        "Workflows of three checkpointed steps, Python workers",
        cases,
        [
            best_to_best(
                [name(label, threads) for threads in THREADS],
                [name(DBOS.name, threads) for threads in THREADS],
                f"{label} ÷ dbos, each at its best",
                "≥ 10",
            )
            for label in [OURS, SHARED]
        ],
    )
]
