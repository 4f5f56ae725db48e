"""Many tenants on one queue, each a group: what one's limits and backlog cost the others."""

import itertools
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from bench import loop
from bench.contenders import QUEUE_EXT
from bench.fixture import CheckFailed, Database, Fixture, Load
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.scenarios.flow import CLIENTS, GROUPS, grouped
from bench.targets import OURS, ratio
from harness import wait_until

HELD = {
    f"{OURS}, and a million paused": "paused => true",
    f"{OURS}, and a million throttled": "rate_limit => 1, rate_period => '1 minute'",
}


def held_back(plan: Plan) -> list[Case]:
    """The million are in 100 groups of the loop's own queue."""
    count, seconds = plan.size(1_000_000, smoke=2_000), plan.seconds()
    free = replace(grouped(QUEUE_EXT), shared=True)

    def beside(name: str, limit: str) -> Case:
        loads = (Load(count, variant="held"), Load(variant="grouped"))
        values = {**free.values, "limit": limit}
        fixture = replace(free, loads=loads, variants=("held", "grouped"), values=values)

        def run(lab: Lab) -> Run:
            with lab.database(fixture) as db:
                measured = loop.for_seconds(lab, db, CLIENTS, seconds)
                if (left := db.row("still_held")[0]) < 0.99 * count:
                    raise CheckFailed(f"only {left} jobs are held back")
            return measured

        return Case(name, QUEUE_EXT, run, seconds + 2, count / 50_000)

    return [
        loop.case(free, CLIENTS, seconds, ", 1,000 groups"),
        *itertools.starmap(beside, HELD.items()),
    ]


FEW, MANY = f"{OURS}, 100 groups with limits", f"{OURS}, 100,000 groups with limits"


def own_limits(plan: Plan) -> list[Case]:
    """Both have the same backlog, which is two jobs for each of the many."""
    many = plan.size(100_000, smoke=500)

    def case(name: str, keys: int) -> Case:
        loads, variants = (Load(2 * many),), ("own_limits", "grouped")
        fixture = Fixture(QUEUE_EXT, loads, variants, {"keys": keys}, shared=True)

        def run(lab: Lab) -> Run:
            with lab.database(fixture) as db:
                wait_until(
                    lambda: db.row("leftovers") == (False,), 300, message="the load to settle"
                )
                return loop.for_seconds(lab, db, CLIENTS, plan.seconds())

        return Case(name, QUEUE_EXT, run, plan.seconds() + 2, many / 5_000)

    return [case(FEW, 100), case(MANY, many)]


#: The quiet tenants push so many jobs a second in all. Each job takes a worker so long.
QUIET_RATE, QUIET_TENANTS, WORKERS, JOB_SECONDS = 200, 100, 8, 0.01
ALONE, FLOODED = "alone", "while one pushes a million jobs"
UNRELATED, BACKLOG = (
    "while a million rows go into an unrelated table",
    "while that million is waiting",
)


def push_quietly(db: Database, is_over: threading.Event) -> int:
    dice, pushed = random.Random(1), 0
    with db.connect() as producer:
        while not is_over.wait(dice.expovariate(QUIET_RATE)):
            producer.execute(db.sql["quiet_push"], [f"quiet {pushed % QUIET_TENANTS}"])
            pushed += 1
    return pushed


def work(db: Database, is_over: threading.Event) -> list[tuple[str, float]]:
    """Each job's group, and the milliseconds from its push to its claim."""
    done = []
    with db.connect() as worker:
        while not is_over.is_set():
            for receipt, group, waited in worker.execute(db.sql["timed_claim"]).fetchall():
                time.sleep(JOB_SECONDS)
                worker.execute(db.sql["timed_ack"], [receipt])
                done.append((group, float(waited)))
    return done


def flood(name: str, count: int, seconds: float, lab: Lab) -> Run:
    """One client pushes the million, 10,000 to a commit. The workers work on those too."""
    million = Load(count, variant="one_group")
    with lab.database(Fixture(QUEUE_EXT, (million,) * (name == BACKLOG), ("flood",))) as db:
        lab.admin.execute("CHECKPOINT")
        is_over, started = threading.Event(), time.monotonic()
        with ThreadPoolExecutor(WORKERS + 1) as pool:
            workers = [pool.submit(work, db, is_over) for _ in range(WORKERS)]
            producer = pool.submit(push_quietly, db, is_over)
            try:
                if variant := {FLOODED: "one_group", UNRELATED: "unrelated"}.get(name):
                    for first in range(0, count, 10_000):
                        chunk = db.sql.using(
                            variant, first=first + 1, last=min(first + 10_000, count)
                        )
                        db.connection.execute(chunk["load"])
                    db.unfinished += count * (name == FLOODED)
                time.sleep(max(0, started + (0.5 if variant else seconds) - time.monotonic()))
            finally:
                is_over.set()
        done = [job for worker in workers for job in worker.result()]
        db.unfinished += producer.result() - len(done)
    waits = [waited for group, waited in done if group.startswith("quiet")]
    if len(waits) < 0.9 * producer.result():
        raise CheckFailed(f"only {len(waits)} of the quiet tenants' {producer.result()} jobs ran")
    p99 = statistics.quantiles(waits, n=100, method="inclusive")[-1]
    return Run({"median_ms": statistics.median(waits), "p99_ms": p99})


def floods(plan: Plan) -> list[Case]:
    count, seconds = plan.size(1_000_000, smoke=2_000), plan.seconds(full=10, smoke=1)
    names = [ALONE, UNRELATED, FLOODED, BACKLOG]
    return [
        Case(name, QUEUE_EXT, partial(flood, name, count, seconds), seconds + 4) for name in names
    ]


SMALL, AMONG = "a group of 100, alone", "a group of 100, among a million jobs"


def group_rows(plan: Plan) -> list[Case]:
    others = Load(plan.size(1_000_000, smoke=2_000), variant="held")

    def case(name: str, size: int, *loads: Load) -> Case:
        fixture = Fixture(QUEUE_EXT, (Load(size, variant="watched"), *loads), shared=True)

        def run(lab: Lab) -> Run:
            with lab.database(fixture) as db:
                times = []
                for _ in range(50):
                    started = time.perf_counter()
                    waiting = db.row("group_row")[2]
                    times.append(time.perf_counter() - started)
            if waiting != size:
                raise CheckFailed(f"the row counts {waiting} of {size} jobs")
            return Run({"query_ms": statistics.median(times) * 1000})

        return Case(name, QUEUE_EXT, run, 0.5, sum(it.count for it in loads) / 100_000)

    large = case("a group of 10,000, among a million jobs", 10_000, others)
    return [case(SMALL, 100), case(AMONG, 100, others), large]


SCENARIOS = [
    Scenario(
        "held_back",
        "A million jobs held back by their groups, 50 clients",
        held_back,
        [ratio(name, GROUPS, "≥ 0.9") for name in HELD],
        repeats=9,
    ),
    Scenario(
        "own_limits",
        "Groups that each have limits of their own, 50 clients",
        own_limits,
        [ratio(MANY, FEW, "≥ 0.8")],
    ),
    Scenario(
        "flood",
        "From push to claim for quiet tenants, beside one that floods their queue",
        floods,
        [ratio(name, ALONE, "≤ 2", "p99_ms") for name in [FLOODED, BACKLOG]],
    ),
    Scenario(
        "group_row",
        "One row of queue_groups",
        group_rows,
        [ratio(AMONG, SMALL, "≤ 1.5", "query_ms")],
    ),
]
