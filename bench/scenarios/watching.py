"""What it costs to look at ten million jobs: in SQL, and on each screen of the dashboard."""

import time
from functools import partial
from urllib.parse import urlencode

from bench.contenders import QUEUE_EXT
from bench.fixture import CheckFailed, Database, Fixture, Load
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.scenarios.scale import millions
from bench.targets import Target, ratio
from harness import Dashboard, wait_until

SHAPES = {"one queue": 1, "4,000 queues": 4000}
STATS, SUMMARY, UNAIDED = "queue_stats", "queue_summary", "queue_summary, without the worker"
HOPELESS = "Jobs, a text that none has"

#: The jobs that are not simply ready are the oldest, which is the worst place for a search.
SCREENS: dict[str, tuple[str, dict[str, object]]] = {
    "Overview": ("", {}),
    "Queue, a week": ("queue", {"name": "q0", "range": "week"}),
    "Jobs": ("jobs", {}),
    "Jobs, dead": ("jobs", {"state": "dead"}),
    "Jobs, scheduled in a queue": ("jobs", {"queue": "q0", "state": "scheduled"}),
    "Jobs, of a group": ("jobs", {"queue": "q0", "group_key": "g7"}),
    "Jobs, of a worker": ("jobs", {"worker": "w7"}),
    HOPELESS: ("jobs", {"text": "no such text"}),
    "Confirming all that match": ("confirm", {"action": "delete", "all": 1, "state": "ready"}),
    "Job": ("job", {"id": 1}),
    "Workers": ("workers", {}),
    "Schedules": ("schedules", {}),
    "/metrics": ("metrics", {}),
}


def fixture_for(plan: Plan, queues: int) -> Fixture:
    """A hundredth of the jobs are dead, as many scheduled, as many in groups, and some running."""
    some = millions(plan) // 100
    values = {"keys": plan.pick(queues, queues, min(queues, 20)), "some": some}
    variant = "queues" if queues > 1 else ""
    rest = Load(millions(plan) - 3 * some, "q0", variant, held=some // 20, extra=3 * some)
    return Fixture(QUEUE_EXT, (rest,), ("observed",), values, shared=True)


def milliseconds(db: Database, statement: str) -> tuple[float, int]:
    """Also returns how many jobs it has reported."""
    started = time.perf_counter()
    rows = db.connection.execute(db.sql[statement], prepare=False).fetchall()
    return (time.perf_counter() - started) * 1000, sum(sum(row[1:8]) for row in rows)


def read_view(fixture: Fixture, view: str, stored: int, lab: Lab) -> Run:
    with lab.database(fixture) as db:
        if view == SUMMARY:
            # The first reading asks the worker for a survey, unless it is exact.
            wait_until(lambda: db.row("summary")[-1] or db.row("is_surveyed")[0], 120, 0.5)
        with db.connection.transaction(force_rollback=True):
            if view == UNAIDED:
                db.connection.execute(db.sql["forget_survey"])
            took, jobs = milliseconds(db, "stats" if view == STATS else "summary")
    if abs(jobs / stored - 1) > 0.1:
        raise CheckFailed(f"{view} has {jobs} of {stored} jobs")
    return Run({"query_ms": took})


def show_screen(fixture: Fixture, screen: str, lab: Lab) -> Run:
    """A new dashboard each time, so the figure includes its connections and their first plans."""
    path, query = SCREENS[screen]
    with lab.database(fixture) as db, Dashboard(db.cluster.env(db.name), hurried=True) as dashboard:
        started = time.perf_counter()
        reply = dashboard.get(f"{path}?{urlencode(query)}")
        took = time.perf_counter() - started
    if reply.status != 200:
        raise CheckFailed(f"{screen} answered {reply.status}")
    return Run({"query_ms": took * 1000, "cut_off": reply.text.count(' cut-off">')})


def cases(queues: int, plan: Plan) -> list[Case]:
    fixture, jobs = fixture_for(plan, queues), millions(plan)
    return [
        Case(STATS, QUEUE_EXT, partial(read_view, fixture, STATS, jobs), jobs / 2e6, jobs / 60_000),
        *(
            Case(it, QUEUE_EXT, partial(read_view, fixture, it, jobs), 1)
            for it in [UNAIDED, SUMMARY]
        ),
        *(Case(it, QUEUE_EXT, partial(show_screen, fixture, it), 0.5) for it in SCREENS),
    ]


TARGETS = [
    ratio(STATS, SUMMARY, "≥ 50", "query_ms"),
    Target(
        "the slowest screen, ms", "< 1000", lambda of: max(of[it]["query_ms"] for it in SCREENS)
    ),
]

SCENARIOS = [
    Scenario(name, f"Watching 10 million jobs in {shape}", partial(cases, queues), TARGETS)
    for name, (shape, queues) in zip(["watching", "watching_many"], SHAPES.items(), strict=True)
]
