"""Every contender in the same loop, at different numbers of clients and sizes of batch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bench import loop
from bench.contenders import BARE, FIELD, HAND_TUNED, NAIVE, PGMQ, PGQ, QUEUE_EXT, Contender
from bench.fixture import Fixture, Load
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.pgbench import Clients
from bench.targets import OURS, leads, ratio
from harness import PgBouncer

ASYNC_COMMIT = {"synchronous_commit": "off"}


def side_by_side(
    plan: Plan, clients: Clients, like: Fixture, references: Sequence[Contender] = ()
) -> list[Case]:
    return [
        loop.case(replace(like, contender=contender), clients, plan.seconds())
        for contender in [*FIELD, *references]
    ]


def single(plan: Plan) -> list[Case]:
    references = plan.pick([NAIVE, BARE], [], [NAIVE, BARE])
    return side_by_side(plan, Clients(4), Fixture(QUEUE_EXT), references)


def single_50(plan: Plan) -> list[Case]:
    return side_by_side(plan, Clients(50), Fixture(QUEUE_EXT))


def single_async(plan: Plan) -> list[Case]:
    return side_by_side(plan, Clients(4), Fixture(QUEUE_EXT, settings=ASYNC_COMMIT))


def batch(plan: Plan) -> list[Case]:
    references = plan.pick([PGQ, BARE], [BARE], [PGQ, BARE])
    return side_by_side(plan, Clients(4, batch=100), Fixture(QUEUE_EXT), references)


def combined(clients: Clients, plan: Plan) -> list[Case]:
    """Everyone acks and claims in one statement, and pgmq also in its usual two."""
    one_statement = replace(clients, script="next")
    return [
        *(
            loop.case(Fixture(each, variants=("next",)), one_statement, plan.seconds())
            for each in [QUEUE_EXT, PGMQ, HAND_TUNED]
        ),
        loop.case(Fixture(PGMQ), clients, plan.seconds(), ", three calls"),
    ]


def large_payloads(plan: Plan) -> list[Case]:
    large = Fixture(QUEUE_EXT, (Load(1_000),), payload_bytes=10_240)
    return side_by_side(plan, Clients(4, batch=10), large)


def drain(plan: Plan) -> list[Case]:
    jobs = plan.size(100_000, smoke=2_000)

    def run(contender: Contender, lab: Lab) -> Run:
        with lab.database(Fixture(contender, (Load(jobs),))) as db:
            return loop.for_jobs(lab, db, Clients(4, batch=100, script="drain"), jobs)

    return [Case(each.name, each, partial(run, each), 0.5 + jobs / 30_000) for each in FIELD]


def pooler(plan: Plan) -> list[Case]:
    # So many clients move in waves, which a window would cut at random: time whole rounds.
    clients = Clients(plan.pick(2_000, 2_000, 100))
    jobs = 3 * clients.count

    def run(contender: Contender, lab: Lab) -> Run:
        with (
            lab.database(Fixture(contender, variants=("pooled",))) as db,
            PgBouncer(lab.cluster, pool_size=20) as pgbouncer,
        ):
            return loop.for_jobs(lab, db, clients, jobs, pgbouncer)

    return [Case(each.name, each, partial(run, each), 1 + jobs / 1_500) for each in FIELD]


def wal(plan: Plan) -> list[Case]:
    """A fixed number of jobs, with the VACUUM that clears up after them."""

    def run(contender: Contender, batch: int, lab: Lab) -> Run:
        jobs = plan.pick(2_000, 1_000, 40) if batch == 1 else plan.pick(40_000, 20_000, 800)
        with lab.database(Fixture(contender)) as db:
            before = loop.read(lab, db, batch)
            loop.for_jobs(lab, db, Clients(4, batch), jobs)
            db.connection.execute("VACUUM")
            after = loop.read(lab, db, batch)
        return Run({"wal": (after.wal_bytes - before.wal_bytes) / (after.jobs - before.jobs)})

    return [
        Case(each.name + suffix, each, partial(run, each, batch), plan.pick(2, 1.4, 0.6))
        for batch, suffix in [(1, ", single"), (100, ", batch")]
        for each in [*FIELD, BARE]
    ]


def buckets(plan: Plan) -> list[Case]:
    return [
        loop.case(
            Fixture(QUEUE_EXT, variants=("buckets",), values={"buckets": count}),
            Clients(clients),
            plan.seconds(),
            f", {clients} clients, buckets = {count}",
        )
        for clients in plan.pick([50, 500], [50, 500], [10])
        for count in [1, 4, 16]
    ]


SCENARIOS = [
    Scenario(
        "single",
        "One job at a time, 4 clients",
        single,
        [ratio(OURS, "pgmq", "≥ 1.6"), *leads()],
        in_quick=True,
    ),
    Scenario(
        "single_50",
        "One job at a time, 50 clients",
        single_50,
        [ratio(OURS, "pgmq", "≥ 2.5"), *leads()],
    ),
    Scenario(
        "single_async",
        "One job at a time, 4 clients, asynchronous commit",
        single_async,
        [ratio(OURS, "pgmq", "≥ 2.4"), *leads()],
    ),
    Scenario(
        "batch",
        "Batches of 100, 4 clients",
        batch,
        [ratio(OURS, "pgmq", "≥ 2"), ratio(OURS, "bare", "≥ 0.4"), *leads()],
        in_quick=True,
    ),
    Scenario(
        "next", "Ack and claim in one call, 4 clients", partial(combined, Clients(4)), leads()
    ),
    Scenario(
        "next_50",
        "Ack and claim in one call, 50 clients",
        partial(combined, Clients(50)),
        [ratio(OURS, "pgmq, three calls", "≥ 3"), *leads()],
        in_quick=True,
    ),
    Scenario(
        "next_batch",
        "Ack and claim in one call, batches of 100",
        partial(combined, Clients(4, batch=100)),
        leads(),
    ),
    Scenario("large_payloads", "10 KB payloads in batches of 10", large_payloads, leads()),
    Scenario("drain", "Draining a backlog in batches of 100", drain, leads()),
    Scenario("pooler", "2,000 clients through PgBouncer", pooler, leads()),
    Scenario(
        "wal",
        "WAL for each job",
        wal,
        [ratio(f"{OURS}, {how}", f"pgmq, {how}", "< 1", "wal") for how in ["single", "batch"]],
        repeats=1,
        is_timed=False,
        in_quick=True,
    ),
    Scenario("buckets", "1, 4 and 16 buckets at 50 and 500 clients", buckets),
]
