"""The loop watched over minutes: under an old snapshot, and under nothing but time."""

import itertools
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from bench import loop
from bench.contenders import FIELD, HAND_TUNED, PGMQ, PGQ, QUEUE_EXT
from bench.fixture import Database, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.pgbench import Clients
from bench.scenarios import flow
from bench.targets import OURS, RIVALS, over_time, ratio, ratio_to_best

CLIENTS = Clients(4, batch=10)
SAMPLES = 120


@contextmanager
def old_snapshot(db: Database) -> Iterator[None]:
    """What pg_dump or a long report does: VACUUM can remove nothing that dies meanwhile."""
    with db.connect() as report:
        report.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        report.execute("SELECT count(*) FROM pg_class")
        yield
        report.execute("COMMIT")


def watch(lab: Lab, db: Database, batch: int, seconds: float) -> dict[str, list[float]]:
    samples = min(SAMPLES, int(seconds * 10))
    readings = [loop.read(lab, db, batch)]
    sizes = []
    for sample in range(1, samples + 1):
        time.sleep(max(0, readings[0].time + seconds * sample / samples - time.monotonic()))
        readings.append(loop.read(lab, db, batch))
        sizes.append(db.row("sizes"))
    return {
        "seconds": [seconds * (sample + 1) / samples for sample in range(samples)],
        "rate": [later.rate_since(earlier) for earlier, later in itertools.pairwise(readings)],
        "table_mib": [float(table) / 2**20 for table, _ in sizes],
        "index_mib": [float(index) / 2**20 for _, index in sizes],
    }


def summarize(series: dict[str, list[float]], with_sizes: bool) -> dict[str, float]:
    end = series["seconds"][-1]

    def between(column: str, start: float, stop: float) -> list[float]:
        pairs = zip(series["seconds"], series[column], strict=True)
        return [value for second, value in pairs if start + 1e-9 < second <= stop + 1e-9]

    metrics = {
        "last_rate": statistics.mean(between("rate", end * 0.8, end)),
        "first_rate": statistics.mean(between("rate", 0, end * 0.2)),
    }
    if with_sizes:
        for part in ["table", "index"]:
            metrics[f"{part}_early_mib"] = max(between(f"{part}_mib", 0, end / 2))
            metrics[f"{part}_late_mib"] = max(between(f"{part}_mib", end / 2, end))
    elif end >= 60:
        metrics["rate_at_10"] = statistics.mean(between("rate", 0, 10))
        metrics["rate_at_60"] = statistics.mean(between("rate", 50, 60))
    return metrics


def watched(
    fixture: Fixture,
    clients: Clients,
    seconds: float,
    snapshot: bool = True,
    suffix: str = "",
    by_default: bool = True,
) -> Case:
    def run(lab: Lab) -> Run:
        with lab.database(fixture) as db, loop.warmed_up(db, clients) as running:
            with old_snapshot(db) if snapshot else nullcontext():
                series = watch(lab, db, clients.batch, seconds)
            errors = running.stop().errors
        metrics = summarize(series, with_sizes=not snapshot) | {"errors": errors}
        return Run(
            metrics, {key: series[key] for key in ["seconds", "rate"]} if snapshot else series
        )

    contender = fixture.contender
    return Case(contender.name + suffix, contender, run, seconds + 2, by_default=by_default)


def snapshot(plan: Plan) -> list[Case]:
    """The others only get slower, so their first minute stands in for their last."""
    ours = plan.seconds(full=300, quick=60, smoke=1)
    theirs = plan.seconds(full=60, quick=60, smoke=1)
    usual = plan.pick(FIELD, (QUEUE_EXT, PGMQ), (*FIELD, PGQ))
    return [
        watched(
            Fixture(each), CLIENTS, ours if each is QUEUE_EXT else theirs, by_default=each in usual
        )
        for each in [*FIELD, PGQ]
    ]


FLOW_CONTROL = {", limit 10": flow.limited(10), ", 1,000 groups": flow.grouped(QUEUE_EXT)}


def flow_snapshot(plan: Plan) -> list[Case]:
    seconds = plan.seconds(full=60, quick=20, smoke=1)
    return [
        watched(fixture, flow.CLIENTS, seconds, suffix=suffix)
        for suffix, fixture in FLOW_CONTROL.items()
    ]


def steady(plan: Plan) -> list[Case]:
    seconds = plan.seconds(full=1_200, quick=120, smoke=1)
    return [
        watched(Fixture(each), CLIENTS, seconds, snapshot=False, by_default=each is QUEUE_EXT)
        for each in FIELD
    ]


LAST_TO_FIRST = "last fifth ÷ first fifth"

SCENARIOS = [
    Scenario(
        "old_snapshot",
        "Speed while an old snapshot is held",
        snapshot,
        [
            over_time(LAST_TO_FIRST, "≥ 0.8", "last_rate", "first_rate"),
            over_time("seconds 50 to 60 ÷ first 10", "≥ 0.8", "rate_at_60", "rate_at_10"),
            ratio_to_best(OURS, RIVALS, "best job queue, last fifth", "≥ 10", "last_rate"),
            ratio(OURS, HAND_TUNED.name, "≥ 1", "last_rate"),
        ],
        repeats=1,
        in_quick=True,
    ),
    Scenario(
        "flow_snapshot",
        "Limits and groups while an old snapshot is held, 50 clients",
        flow_snapshot,
        [
            target
            for case in (OURS + suffix for suffix in FLOW_CONTROL)
            for target in [
                over_time(f"{case}: {LAST_TO_FIRST}", "≥ 0.8", "last_rate", "first_rate", case),
                flow.no_errors(case),
            ]
        ],
        repeats=1,
    ),
    Scenario(
        "steady",
        "Steady load",
        steady,
        [
            over_time(LAST_TO_FIRST, "≥ 0.9", "last_rate", "first_rate"),
            *(
                over_time(
                    f"peak {part} size, second half ÷ first",
                    "≤ 1.2",
                    f"{part}_late_mib",
                    f"{part}_early_mib",
                )
                for part in ["table", "index"]
            ),
        ],
        repeats=1,
    ),
]
