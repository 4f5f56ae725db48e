"""Waiting for work: how soon a waiter has its job, and what waiting costs everyone else."""

import random
import statistics
import time
from functools import partial

from bench import loop
from bench.contenders import HAND_TUNED, PGMQ, QUEUE_EXT, Contender
from bench.fixture import CheckFailed, Database, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.pgbench import Clients
from bench.scenarios.throughput import ASYNC_COMMIT
from bench.targets import OURS, figure, ratio
from bench.waiters import Prepared, await_input, idle_waiters

#: pgmq's default interval between polls, and its shortest.
POLL_MS = [100, 1]


def empty_queue(contender: Contender, variant: str, poll_ms: int = 0) -> Fixture:
    return Fixture(contender, (), (variant,), {"poll_ms": poll_ms}, ASYNC_COMMIT)


def waiting_claims() -> dict[str, Fixture]:
    polling = {f"pgmq, polling every {ms} ms": empty_queue(PGMQ, "waiting", ms) for ms in POLL_MS}
    return {OURS: empty_queue(QUEUE_EXT, "waiting"), **polling}


def wake_up_delays(db: Database, seconds: float) -> list[float]:
    """Milliseconds from sending a push's COMMIT until the waiter has received the job."""
    listens = "notifying" in db.fixture.variants
    poll_seconds = int(db.sql["poll_ms"]) / 1000
    chance = random.Random(1)
    delays: list[float] = []
    with db.connect() as producer, db.connect() as waiter:
        push, commit = Prepared(producer, "p", db.sql["push"]), Prepared(producer, "c", "COMMIT")
        claim, ack = Prepared(waiter, "c", db.sql["claim"]), Prepared(waiter, "a", db.sql["ack"])
        if listens:
            waiter.execute(db.sql["listen"])
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(delays) < loop.WARM_UP_ROUNDS + 2:
            if not listens:
                claim.send()
            producer.execute("BEGIN")
            push(db.fixture.payload.encode())
            # Long enough for the waiter to fall asleep, and out of step with a poller.
            time.sleep(0.002 + chance.uniform(0, poll_seconds))

            started = time.perf_counter()
            commit.send()
            if listens:
                while not waiter.pgconn.notifies():
                    await_input(waiter.pgconn)
                claim.send()
            claimed = claim.receive()
            delays.append((time.perf_counter() - started) * 1000)

            commit.receive()
            receipt = claimed.get_value(0, 1)
            if receipt is None or ack(receipt).get_value(0, 0) != b"1":
                raise CheckFailed("the waiter did not get the job")
    return delays[loop.WARM_UP_ROUNDS :]


def wake_up(plan: Plan) -> list[Case]:
    seconds = plan.seconds(quick=1)

    def run(fixture: Fixture, lab: Lab) -> Run:
        with lab.database(fixture) as db:
            delays = wake_up_delays(db, seconds)
        p99 = statistics.quantiles(delays, n=100, method="inclusive")[-1]
        return Run({"median_ms": statistics.median(delays), "p99_ms": p99})

    fixtures = waiting_claims() | {
        "pgmq, notifications": empty_queue(PGMQ, "notifying"),
        "LISTEN/NOTIFY": empty_queue(HAND_TUNED, "notifying"),
    }
    return [
        Case(name, fixture.contender, partial(run, fixture), seconds + 0.4)
        for name, fixture in fixtures.items()
    ]


def idle_cpu(lab: Lab, seconds: float) -> Run:
    """The whole server's share of one core, once whatever came before has died down."""
    time.sleep(min(seconds / 2, 1))
    started, before = time.monotonic(), lab.cpu_seconds()
    time.sleep(seconds)
    return Run({"cpu_percent": 100 * (lab.cpu_seconds() - before) / (time.monotonic() - started)})


def idle(plan: Plan) -> list[Case]:
    def run(fixture: Fixture, lab: Lab) -> Run:
        with lab.database(fixture) as db, idle_waiters(db, plan.pick(100, 100, 5), "bench"):
            return idle_cpu(lab, plan.seconds())

    return [
        Case(name, fixture.contender, partial(run, fixture), plan.seconds() + 2)
        for name, fixture in list(waiting_claims().items())[:2]
    ]


def producers(plan: Plan) -> list[Case]:
    jobs = plan.size(20_000, smoke=200)

    def run(contender: Contender, waiters: int, lab: Lab) -> Run:
        fixture = Fixture(contender, loads=(), values={"poll_ms": 0})
        with lab.database(fixture) as db, idle_waiters(db, waiters, "other"):
            return loop.for_jobs(lab, db, Clients(4, script="push"), jobs)

    seconds = 0.5 + jobs / 10_000
    waiters = plan.pick(100, 100, 5)
    return [
        Case(OURS, QUEUE_EXT, partial(run, QUEUE_EXT, 0), seconds),
        Case(WAITERS_ELSEWHERE, QUEUE_EXT, partial(run, QUEUE_EXT, waiters), seconds + 0.5),
        *(Case(each.name, each, partial(run, each, 0), seconds) for each in [PGMQ, HAND_TUNED]),
    ]


WAITERS_ELSEWHERE = f"{OURS}, 100 waiters on another queue"

SCENARIOS = [
    Scenario(
        "wake_up",
        "From a push's commit to the waiter holding the job, asynchronous commit",
        wake_up,
        [figure("median, ms", "< 0.5", "median_ms"), figure("p99, ms", "< 2", "p99_ms")],
        in_quick=True,
    ),
    Scenario(
        "idle_waiters",
        "100 idle waiters",
        idle,
        [figure("% of a core", "< 2", "cpu_percent")],
    ),
    Scenario(
        "producers",
        "Pushes alone, to a queue on which nobody waits",
        producers,
        [ratio(WAITERS_ELSEWHERE, OURS, "≥ 0.95")],
    ),
]
