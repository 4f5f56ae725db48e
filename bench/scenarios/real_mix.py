"""Many queues and every kind of job at a fixed rate, with an old snapshot and without."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from bench.contenders import PGMQ, QUEUE_EXT, Contender
from bench.fixture import Fixture
from bench.lab import Lab
from bench.mix import checks, drivers, figures, workload
from bench.mix.drivers import DRIVERS, Playing
from bench.mix.ledger import Ledger
from bench.mix.workload import Shape
from bench.model import Case, Plan, Run, Scenario
from bench.scenarios.endurance import old_snapshot
from bench.stores import Store, store
from bench.targets import OURS, Medians, Target, figure, ratio

#: Jobs a second: what the costliest contender sustains on two cores.
RATE = 80
#: For how long after the last arrival a contender may go on. The last job needs about half.
PATIENCE_SECONDS = 60


def shape_of(plan: Plan) -> Shape:
    seconds = plan.seconds(full=600, quick=60, smoke=3)
    rate = plan.given_rate or plan.pick(RATE, RATE, 40)
    return plan.pick(
        Shape(seconds, warm_up=60, rate=rate),
        Shape(seconds, warm_up=10, rate=rate, scale=0.2),
        Shape(seconds, warm_up=2, rate=rate, scale=0.2),
    )


def fixture_of(contender: Contender, shape: Shape) -> Fixture:
    values = {
        "queues": ",".join(workload.QUEUES),
        "limited_queue": workload.LIMITED,
        "grouped_queue": workload.GROUPED,
        "limit": workload.LIMIT,
        "lease": round(shape.lease),
    }
    return Fixture(contender, (), ("mix",), values)


def await_last_job(playing: Playing, ledger: Ledger, jobs: Store, deadline: float) -> None:
    while playing.now() < deadline and not (ledger.is_complete() and jobs.census() == (0, 0)):
        time.sleep(0.25)


def run(contender: Contender, shape: Shape, snapshot: bool, lab: Lab) -> Run:
    driver, fixture = DRIVERS[contender], fixture_of(contender, shape)
    ledger = Ledger(
        [workload.within(driver.features, job, shape) for job in workload.schedule(shape)]
    )
    samples = []
    with store(lab, fixture, workload.QUEUES) as jobs:
        with (
            drivers.play(driver, jobs, shape, fixture.payload, ledger) as playing,
            ExitStack() as held,
        ):
            # Statistics from when the tables were empty would spoil the first minute's plans.
            playing.sleep_until(-shape.warm_up * 0.75)
            if jobs.db:
                jobs.db.connection.execute("ANALYZE")
            playing.sleep_until(0)
            if snapshot and jobs.db:
                held.enter_context(old_snapshot(jobs.db))
            for second in figures.sample_times(shape):
                playing.sleep_until(second)
                sample = figures.Sample(playing.now(), jobs.cpu_seconds(), playing.cpu_seconds())
                samples.append(sample)
            await_last_job(playing, ledger, jobs, shape.seconds + PATIENCE_SECONDS)
            end = playing.now()
        checks.check_census(ledger, stored=jobs.census()[0])
    checks.check_features(ledger, driver.features, shape)
    return figures.summarize(ledger, samples, end)


def cases(snapshot: bool, plan: Plan) -> list[Case]:
    shape = shape_of(plan)
    usual = plan.pick(list(DRIVERS), [QUEUE_EXT, PGMQ], []) if snapshot else [QUEUE_EXT]
    seconds = shape.warm_up + shape.seconds + 2 * shape.lease + 5
    return [
        Case(
            each.name, each, partial(run, each, shape, snapshot), seconds, by_default=each in usual
        )
        for each in DRIVERS
    ]


OTHERS = [contender.name for contender in DRIVERS if contender is not QUEUE_EXT]

FLAT = [
    figure("CPU per job, end ÷ start", "≤ 1.25", "cpu_growth"),
    figure("p99, end ÷ start", "≤ 2", "p99_growth"),
]


def ahead(text: str, metric: str) -> list[Target]:
    return [
        replace(ratio(OURS, other, "< 1", metric), text=f"{text}: {OURS} ÷ {other}")
        for other in OTHERS
    ]


def slowest_start(medians: Medians) -> float:
    """A rate that someone cannot sustain from the start says nothing about how it ages."""
    return max((row["first_p99_ms"] for row in medians.values()), default=0)


AT_THE_END = [
    *ahead("CPU per job at the end", "last_cpu_us"),
    *ahead("p99 at the end", "last_p99_ms"),
]
GROWTH = [*ahead("growth of CPU per job", "cpu_growth"), *ahead("growth of p99", "p99_growth")]
SUSTAINED = Target("anyone's highest p99 at the start, ms", "< 2000", slowest_start)


def digest(plan: Plan) -> str:
    return workload.digest(shape_of(plan))


SCENARIOS = [
    Scenario(
        "real_mix",
        "The real mix while an old snapshot is held",
        partial(cases, True),
        [*FLAT, *AT_THE_END, *GROWTH, SUSTAINED],
        repeats=1,
        in_quick=True,
        workload=digest,
    ),
    Scenario(
        "real_mix_free",
        "The real mix with no old snapshot",
        partial(cases, False),
        [*FLAT, *AT_THE_END, SUSTAINED],
        repeats=1,
        workload=digest,
    ),
]
