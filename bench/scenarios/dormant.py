"""The loop beside a million jobs that are suspended or will expire, against the loop without them.

The million lie in the loop's own queue, and each run checks that they are all still there.

- The suspended jobs were pushed, claimed and handed back by `queue_await`. Half have a deadline
  one to two days away, and half have none.
- The expiring jobs each have their own expiry, one to two days away. Were they next in line, the
  loop would use them up. So half are ready at a less urgent priority, and half are delayed by 12
  hours at the loop's. The same million without an expiry show what their mere number costs.
- Where the loop's own jobs expire, there is no million: each job of the usual backlog has an hour,
  and is pushed by `queue_push_jobs`. The same calls without an expiry show that function's share.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from bench import loop
from bench.contenders import QUEUE_EXT
from bench.fixture import BACKLOG, CheckFailed, Fixture, Load
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.pgbench import Clients
from bench.scenarios import endurance
from bench.targets import OURS, ratio
from harness import wait_until

SUSPENDED, EXPIRING = ", a million suspended", ", a million with an expiry"
USUAL = Fixture(QUEUE_EXT, shared=True)


@dataclass(frozen=True)
class Row:
    suffix: str
    fixture: Fixture
    #: How many jobs must be suspended, and how many waiting with an expiry.
    marked: tuple[int, int] = (0, 0)
    #: An estimate, on two cores.
    loading_seconds: float = 0.5


def beside(count: int, variant: str, *variants: str) -> Fixture:
    """The backlog comes last, so that loading the others claims none of it."""
    return replace(USUAL, loads=(Load(count, variant=variant), Load()), variants=variants)


def suspended(count: int) -> Row:
    return Row(SUSPENDED, beside(count, "suspended"), (count, 0), count / 12_000)


def expiring(count: int) -> Row:
    return Row(EXPIRING, beside(count, "passed_over", "in_days"), (0, count), count / 50_000)


def not_expiring(count: int) -> Row:
    return Row(", that million without", beside(count, "passed_over"), (0, 0), count / 50_000)


def own_expiring(_count: int) -> Row:
    options = {"queue": "bench", "expires_in": "1 hour"}
    fixture = replace(USUAL, variants=("own", "in_an_hour"), job_options=options)
    return Row(", its own jobs with an expiry", fixture, (0, BACKLOG))


def own_not_expiring(_count: int) -> Row:
    fixture = replace(USUAL, variants=("own",), job_options={"queue": "bench"})
    return Row(", those calls without", fixture)


def case(row: Row, plan: Plan, snapshot: bool) -> Case:
    clients = endurance.CLIENTS if snapshot else Clients(4)
    seconds = plan.seconds(full=15, quick=5) if snapshot else plan.seconds()

    def run(lab: Lab) -> Run:
        with lab.database(row.fixture) as db:
            wait_until(lambda: db.row("leftovers") == (False,), 300, message="the load to settle")
            with endurance.old_snapshot(db) if snapshot else nullcontext():
                measured = loop.for_seconds(lab, db, clients, seconds)
            if snapshot:
                # Or autovacuum would clear up after this run during another case's.
                db.connection.execute("VACUUM")
            if (found := db.row("marked")) != row.marked:
                raise CheckFailed(f"(suspended, expiring) jobs are {found}, not {row.marked}")
        return measured

    return Case(OURS + row.suffix, QUEUE_EXT, run, seconds + 1 + snapshot, row.loading_seconds)


def scenario(
    name: str, title: str, judged: str, *rows: Callable[[int], Row], snapshot: bool = False
) -> Scenario:
    def cases(plan: Plan) -> list[Case]:
        count = plan.size(1_000_000, smoke=2_000)
        every_row = [Row("", USUAL), *(row(count) for row in rows)]
        return [case(row, plan, snapshot) for row in every_row]

    return Scenario(name, title, cases, [ratio(OURS + judged, OURS, "≥ 0.9")])


SCENARIOS = [
    scenario("suspended", "A million jobs suspended", SUSPENDED, suspended),
    scenario(
        "suspended_snapshot",
        "A million jobs suspended, while an old snapshot is held",
        SUSPENDED,
        suspended,
        snapshot=True,
    ),
    scenario(
        "expiring",
        "A million jobs with an expiry",
        EXPIRING,
        expiring,
        not_expiring,
        own_expiring,
        own_not_expiring,
    ),
    scenario(
        "expiring_snapshot",
        "A million jobs with an expiry, while an old snapshot is held",
        EXPIRING,
        expiring,
        own_expiring,
        snapshot=True,
    ),
]
