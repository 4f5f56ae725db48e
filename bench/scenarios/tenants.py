"""Nobody waits for unrelated work: a probe in its own queues, beside another tenant's worst."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from bench.contenders import QUEUE_EXT
from bench.fixture import Database, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.probe import PATIENCE_SECONDS, probing
from bench.targets import figure, ratio
from bench.waiters import idle_waiters
from harness import wait_until


@dataclass(frozen=True)
class Commit:
    name: str
    #: Of the statements in sql/tenants.sql.
    variant: str
    #: At the full size.
    count: int
    #: The ready jobs in its queue, before and after, for each of `count`.
    ready: tuple[float, float]
    #: Whether the probe is in another database.
    far: bool = False


#: As many rows as the largest of the others, but nothing of queue_ext's: the machine's own share.
BASELINE = Commit("400,000 rows into an unrelated table", "unrelated", 400_000, (0, 0))
COMMITS = [
    Commit("a push to 100,000 groups", "many_groups", 100_000, (0, 1)),
    Commit("a change of their group_concurrency", "more_turns", 100_000, (1, 2)),
    Commit("an ack with 100,000 dependents", "fan_out", 100_000, (0, 1)),
    Commit("a purge of 400,000", "purge", 400_000, (1, 0)),
    Commit("a purge of 400,000 in 100,000 groups", "grouped_purge", 400_000, (0.25, 0)),
    Commit("25,000 priorities, in another database", "many_priorities", 25_000, (0, 1), far=True),
]


def await_settled(db: Database, ready: int) -> None:
    """Until the background worker has nothing left over, and exactly the right jobs are ready."""
    wait_until(
        lambda: db.row("leftovers") == (False,) and db.row("ready") == (ready,),
        PATIENCE_SECONDS,
        interval=0.25,
        message=f"{ready} ready jobs and nothing left over",
    )


def beside(commit: Commit, count: int, linger: float, lab: Lab) -> Run:
    before, after = (round(count * each) for each in commit.ready)
    with ExitStack() as databases:
        fixture = Fixture(QUEUE_EXT, (), (commit.variant,), {"count": count})
        db = own = databases.enter_context(lab.database(fixture))
        if commit.far:
            own = databases.enter_context(lab.database(Fixture(QUEUE_EXT, ())))
        await_settled(db, before)
        lab.admin.execute("CHECKPOINT")
        with probing(own) as probe:
            started = time.monotonic()
            db.connection.execute(db.sql["heavy"])
            committed = time.monotonic()
            await_settled(db, after)
            settled = time.monotonic()
            time.sleep(linger)  # For the chores that come round only now and then.
        db.unfinished = after
    return Run(
        {
            "worst_ms": max(probe.worst.values()) * 1000,
            **{f"worst_{kind}_ms": seconds * 1000 for kind, seconds in probe.worst.items()},
            "commit_seconds": committed - started,
            "settle_seconds": settled - committed,
        }
    )


def big_commits(plan: Plan) -> list[Case]:
    linger = plan.seconds(full=12, quick=3)
    return [
        Case(
            each.name, QUEUE_EXT, partial(beside, each, count, linger), linger + 1 + count / 15_000
        )
        for each in [BASELINE, *COMMITS]
        for count in [plan.size(each.count, smoke=1_000)]
    ]


WIDTHS = {f"beside waiters with {width} queues each": width for width in [8, 9]}


def wide_waiters(plan: Plan) -> list[Case]:
    seconds = plan.seconds()

    def run(width: int, lab: Lab) -> Run:
        fixture = Fixture(QUEUE_EXT, (), values={"width": width})
        with (
            lab.database(fixture) as db,
            idle_waiters(db, plan.pick(100, 100, 5), "other", "wide"),
            probing(db) as probe,
        ):
            started, before = time.monotonic(), lab.cpu_seconds()
            time.sleep(seconds)
            jobs, cpu = probe.jobs, lab.cpu_seconds() - before
            return Run({"rate": jobs / (time.monotonic() - started), "per_core": jobs / cpu})

    return [
        Case(name, QUEUE_EXT, partial(run, width), seconds + 2) for name, width in WIDTHS.items()
    ]


NARROW, WIDE = WIDTHS

SCENARIOS = [
    Scenario(
        "big_commits",
        "A probe's worst call beside another queue's big commit",
        big_commits,
        [figure(f"{each.name}: worst call, ms", "≤ 50", "worst_ms", each.name) for each in COMMITS],
    ),
    Scenario(
        "wide_waiters",
        "A probe's speed beside 100 idle waiters with several queues each",
        wide_waiters,
        [ratio(WIDE, NARROW, "≥ 0.9")],
    ),
]
