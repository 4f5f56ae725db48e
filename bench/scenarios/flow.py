"""Limits and groups, one job at a time at 50 clients."""

from dataclasses import replace

from bench import loop
from bench.contenders import HAND_TUNED, PGMQ, QUEUE_EXT, Contender
from bench.fixture import Fixture, Load
from bench.model import Case, Plan, Scenario
from bench.pgbench import Clients
from bench.targets import OURS, Target, figure, ratio, ratio_to_best

CLIENTS = Clients(50)

#: A limit that 50 clients never reach, and one that keeps most of them waiting.
LIMITS = [50, 10]
GROUPED_READS = ["read_grouped_head", "read_grouped"]


def limited(limit: int) -> Fixture:
    values = {"limit": limit, "limited_queue": "bench"}
    return Fixture(QUEUE_EXT, variants=("limited", "waiting"), values=values)


def grouped(contender: Contender, **values: object) -> Fixture:
    return Fixture(contender, variants=("grouped",), values={"keys": 1_000, **values})


def no_errors(case: str) -> Target:
    return figure(f"{case}: serialization errors and deadlocks", "≤ 0", "errors", case)


def limits(plan: Plan) -> list[Case]:
    cases = [loop.case(Fixture(QUEUE_EXT), CLIENTS, plan.seconds())]
    for limit in LIMITS:
        recipe = Fixture(
            HAND_TUNED,
            variants=("limited",),
            values={"limit": limit},
            settings={"default_transaction_isolation": "repeatable read"},
        )
        for fixture in [limited(limit), recipe]:
            cases.append(loop.case(fixture, CLIENTS, plan.seconds(), f", limit {limit}"))
    return cases


def limit_targets(limit: int) -> list[Target]:
    ours = f"{OURS}, limit {limit}"
    recipe = f"{HAND_TUNED.name}, limit {limit}"
    return [ratio(ours, OURS, "≥ 0.7"), ratio(ours, recipe, "> 1"), no_errors(ours)]


def groups(plan: Plan) -> list[Case]:
    seconds = plan.seconds()
    # pgmq's grouped reads take so long that 50 clients need time to start and to stop.
    theirs = [
        loop.case(grouped(PGMQ, grouped_read=read), CLIENTS, seconds, f", {read}")
        for read in GROUPED_READS
    ]
    return [
        loop.case(Fixture(QUEUE_EXT), CLIENTS, seconds),
        loop.case(grouped(QUEUE_EXT), CLIENTS, seconds, ", 1,000 groups"),
        *(replace(case, seconds=case.seconds + 3) for case in theirs),
    ]


def parked(plan: Plan) -> list[Case]:
    free = replace(grouped(QUEUE_EXT), shared=True)
    busy_group = Load(plan.size(1_000_000, smoke=2_000) + 1, variant="one_group", held=1)
    blocked = replace(free, loads=(busy_group, *free.loads))
    return [
        loop.case(free, CLIENTS, plan.seconds(), ", 1,000 groups"),
        loop.case(blocked, CLIENTS, plan.seconds(), ", and a parked group"),
    ]


GROUPS = f"{OURS}, 1,000 groups"
PARKED = f"{OURS}, and a parked group"

SCENARIOS = [
    Scenario(
        "limits",
        "A global limit on running jobs, 50 clients",
        limits,
        [target for limit in LIMITS for target in limit_targets(limit)],
    ),
    Scenario(
        "groups",
        "1,000 groups, 50 clients",
        groups,
        [
            ratio(GROUPS, OURS, "≥ 0.5"),
            ratio_to_best(
                GROUPS, [f"pgmq, {read}" for read in GROUPED_READS], "pgmq's best read", "≥ 3"
            ),
            no_errors(GROUPS),
        ],
    ),
    Scenario(
        "parked",
        "A million jobs parked behind one busy group, 50 clients",
        parked,
        [ratio(PARKED, GROUPS, "≥ 0.9"), no_errors(PARKED)],
    ),
]
