"""A backend's memory over a million calls, and the size of our shared memory."""

import time
from contextlib import nullcontext
from functools import partial

from bench import machine
from bench.contenders import BARE, QUEUE_EXT, Contender
from bench.fixture import CheckFailed, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.scenarios.throughput import ASYNC_COMMIT
from bench.targets import OURS, Target, figure

MIB = 2**20
STEPS = 100
PATIENCE_SECONDS = 300

ONE_TRANSACTION = f"{OURS}, one transaction"
BOOKKEEPING = "bare, one transaction"


def churn(contender: Contender, calls: int, commit_each: bool, lab: Lab) -> Run:
    """Growth is counted from the end of a first, extra step, which fills the caches."""
    fixture = Fixture(contender, variants=("churn",), settings=ASYNC_COMMIT)
    step = f"CALL bench.churn({-(-calls // (3 * STEPS))}, {commit_each})"
    deadline = time.monotonic() + PATIENCE_SECONDS
    sizes: list[int] = []
    with lab.database(fixture) as db, db.connect() as backend:
        with nullcontext() if commit_each else backend.transaction():
            while len(sizes) <= STEPS:
                if time.monotonic() > deadline:
                    raise CheckFailed(f"only {len(sizes)}% of the calls in {PATIENCE_SECONDS} s")
                backend.execute(step)
                sizes.append(machine.private_bytes(backend.info.backend_pid))
        metrics = {"growth_mib": (max(sizes) - sizes[0]) / MIB, "backend_mib": sizes[0] / MIB}
        if contender is QUEUE_EXT:
            metrics["shared_mib"] = float(db.row("shared_memory")[0]) / MIB
    return Run(metrics)


def cases(plan: Plan) -> list[Case]:
    calls = plan.size(1_000_000, smoke=1_500)
    return [
        Case(name, contender, partial(churn, contender, calls, commit_each), 0.6 + calls / speed)
        for name, contender, commit_each, speed in [
            (OURS, QUEUE_EXT, True, 40_000),
            (ONE_TRANSACTION, QUEUE_EXT, False, 40_000),
            (BOOKKEEPING, BARE, False, 150_000),
        ]
    ]


SCENARIOS = [
    Scenario(
        "memory",
        "A backend's memory over a million calls",
        cases,
        [
            figure("growth, MiB", "< 1", "growth_mib"),
            Target(
                "growth in one transaction beyond PostgreSQL's own, MiB",
                "< 1",
                lambda of: of[ONE_TRANSACTION]["growth_mib"] - of[BOOKKEEPING]["growth_mib"],
            ),
            figure("shared memory, MiB", "≤ 16", "shared_mib"),
        ],
        repeats=1,
        is_timed=False,
        in_quick=True,
    )
]
