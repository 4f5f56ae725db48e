"""pgmq's own statements, unchanged, on queue_ext_pgmq and on pgmq."""

from bench import loop
from bench.contenders import AS_PGMQ, PGMQ
from bench.fixture import Fixture
from bench.model import Case, Plan, Scenario
from bench.pgbench import Clients
from bench.scenarios import endurance
from bench.targets import over_time, ratio

BATCHES = {", single": 1, ", batches of 100": 100}


def throughput(plan: Plan) -> list[Case]:
    return [
        loop.case(Fixture(each), Clients(4, batch), plan.seconds(), suffix)
        for suffix, batch in BATCHES.items()
        for each in [AS_PGMQ, PGMQ]
    ]


def snapshot(plan: Plan) -> list[Case]:
    seconds = plan.seconds(full=300, quick=60, smoke=1)
    return [endurance.watched(Fixture(AS_PGMQ), endurance.CLIENTS, seconds)]


SCENARIOS = [
    Scenario(
        "as_pgmq",
        "pgmq's statements, 4 clients",
        throughput,
        [ratio(AS_PGMQ.name + suffix, PGMQ.name + suffix, "≥ 1.3") for suffix in BATCHES],
    ),
    Scenario(
        "as_pgmq_snapshot",
        "pgmq's statements while an old snapshot is held",
        snapshot,
        [over_time(endurance.LAST_TO_FIRST, "≥ 0.8", "last_rate", "first_rate", AS_PGMQ.name)],
        repeats=1,
    ),
]
