"""What a feature costs those who use it, and those who do not."""

import time
from functools import partial

from bench import loop
from bench.contenders import QUEUE_EXT
from bench.fixture import BACKLOG, CheckFailed, Fixture, Load
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.pgbench import Clients
from bench.scenarios.throughput import ASYNC_COMMIT
from bench.scenarios.waiting import idle_cpu
from bench.targets import OURS, Target, ratio

#: Plain jobs share the database with these, which stay put: a busy neighbour would take CPU.
NEIGHBOURS = {
    ", beside limits, groups and dedupe": Fixture(
        QUEUE_EXT,
        (Load(queue="other", variant="grouped", held=10), Load(1_000, "other", "deduped"), Load()),
        variants=("limited",),
        values={"limited_queue": "other", "limit": 10, "keys": 1_000},
    ),
    ", beside dependencies": Fixture(
        QUEUE_EXT,
        (Load(queue="other", variant="fan_in", extra=BACKLOG // 100), Load()),
        values={"width": 100},
    ),
}


REPLACE, UPSERT = "queue_push, 'replace'", "plain upsert"


def neighbours(plan: Plan) -> list[Case]:
    return [
        loop.case(fixture, Clients(50), plan.seconds(), suffix)
        for suffix, fixture in {"": Fixture(QUEUE_EXT), **NEIGHBOURS}.items()
    ]


def counters(plan: Plan) -> list[Case]:
    """With asynchronous commit, so that waiting for the disk hides nothing."""
    return [
        loop.case(
            Fixture(QUEUE_EXT, settings={**ASYNC_COMMIT, "queue_ext.track_counters": state}),
            Clients(4),
            plan.seconds(),
            f", counters {state}",
        )
        for state in ["on", "off"]
    ]


def fan_in(plan: Plan) -> list[Case]:
    """Pushes jobs and their joins, then acks the jobs one at a time, the hardest way."""
    jobs = plan.pick(10_000, 10_000, 200)

    def run(width: int, lab: Lab) -> Run:
        joins = jobs // width
        with lab.database(Fixture(QUEUE_EXT, loads=(), values={"width": width})) as db:
            started = time.monotonic()
            db.load(Load(jobs, variant="fan_in", extra=joins))
            pushing = time.monotonic() - started
            before = db.row("joins")
            rate = loop.for_jobs(lab, db, Clients(4, script="drain"), jobs).metrics["rate"]
            after = db.row("joins")
        if (before, after) != ((joins, 0), (0, joins)):
            raise CheckFailed(f"(blocked, ready) joins went from {before} to {after}")
        return Run({"job_us": (pushing / jobs + 1 / rate) * 1e6})

    return [
        Case(f"fan-in of {name}", QUEUE_EXT, partial(run, width), 0.5 + jobs / 3_000)
        for name, width in [("100", 100), ("10,000", jobs)]
    ]


def idle_schedules(plan: Plan) -> list[Case]:
    seconds = plan.seconds(full=12, quick=5)

    def run(count: int, lab: Lab) -> Run:
        with lab.database(Fixture(QUEUE_EXT, (), ("schedules",), {"schedules": count})):
            return idle_cpu(lab, seconds)

    return [
        Case(name, QUEUE_EXT, partial(run, count), seconds + 2)
        for name, count in [("no schedule", 0), ("10,000 schedules", plan.pick(10_000, 10_000, 50))]
    ]


def replaces(plan: Plan) -> list[Case]:
    """One key again and again in one transaction, as a row trigger does it. The commit counts."""
    values = {"count": plan.pick(6_000, 6_000, 200)}

    def run(variant: str, left: int, lab: Lab) -> Run:
        with lab.database(Fixture(QUEUE_EXT, (), (variant,), values)) as db:
            started = time.perf_counter()
            db.connection.execute(db.sql["rewrite_often"])
            seconds = time.perf_counter() - started
            db.unfinished = left
            if db.row("last_written") != (values["count"],):
                raise CheckFailed("the key does not hold the last payload")
        return Run({"query_ms": seconds * 1000})

    return [
        Case(REPLACE, QUEUE_EXT, partial(run, "replace", 1), 2),
        Case(UPSERT, QUEUE_EXT, partial(run, "upsert", 0), 1),
    ]


def stats(plan: Plan) -> list[Case]:
    jobs = plan.size(1_000_000, smoke=2_000)
    loads = (
        Load(jobs // 2, held=jobs // 100),
        Load(jobs // 4, delay=86_400),
        Load(jobs // 4, queue="other"),
    )
    fixture = Fixture(QUEUE_EXT, loads, shared=True)

    def run(statement: str, lab: Lab) -> Run:
        with lab.database(fixture) as db:
            db.row(statement)
            started = time.perf_counter()
            db.row(statement)
            return Run({"query_ms": (time.perf_counter() - started) * 1000})

    return [
        Case("queue_stats", QUEUE_EXT, partial(run, "stats"), 0.4, setup_seconds=jobs / 100_000),
        Case("count(*)", QUEUE_EXT, partial(run, "count_jobs"), 0.2),
    ]


SCENARIOS = [
    Scenario(
        "neighbours",
        "A plain queue beside queues that use the features, 50 clients",
        neighbours,
        [ratio(OURS + suffix, OURS, "> 0.95") for suffix in NEIGHBOURS],
    ),
    Scenario(
        "counters",
        "The cost of queue_counters, asynchronous commit",
        counters,
        [ratio(f"{OURS}, counters on", f"{OURS}, counters off", "> 0.98")],
        repeats=7,
    ),
    Scenario(
        "fan_in",
        "Fan-in of 100 and of 10,000",
        fan_in,
        [ratio("fan-in of 10,000", "fan-in of 100", "≤ 2", "job_us")],
    ),
    Scenario(
        "replace",
        "One dedupe key replaced 6,000 times in a transaction",
        replaces,
        [ratio(REPLACE, UPSERT, "≤ 5", "query_ms")],
    ),
    Scenario(
        "idle_schedules",
        "10,000 schedules that are not due",
        idle_schedules,
        [
            Target(
                "added % of a core",
                "< 0.2",
                lambda of: of["10,000 schedules"]["cpu_percent"] - of["no schedule"]["cpu_percent"],
            )
        ],
        repeats=1,
    ),
    Scenario(
        "stats",
        "queue_stats over a million jobs",
        stats,
        [ratio("queue_stats", "count(*)", "≤ 2", "query_ms")],
    ),
]
