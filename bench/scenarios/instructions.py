"""The instructions that one backend executes for a job. Unlike times, they are free of noise."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import rmtree

from bench import callgrind, pgbench
from bench.contenders import HAND_TUNED, PGMQ, QUEUE_EXT
from bench.fixture import BACKLOG, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.peers import Unavailable
from bench.pgbench import Clients
from bench.results import RESULTS
from bench.scenarios.flow import grouped
from bench.targets import OURS, ratio
from harness import ROOT, Cluster
from harness.system import copy_postgres, private_directory

BASELINE, BASELINE_COMMIT = f"{OURS} 0.1.0", "829e8ef"


@contextmanager
def baseline_server() -> Iterator[Path]:
    """The programs of a copy of the server that has the baseline, built from the git history."""
    staging = [str(ROOT / "scripts/stage-release"), BASELINE_COMMIT, "release"]
    staged = subprocess.run(staging, stdout=subprocess.PIPE, text=True)
    if staged.returncode != 0:
        raise Unavailable(f"{BASELINE} could not be built from the git history")
    folder = private_directory()
    try:
        bin_dir = copy_postgres(folder / "postgres", with_extension=False)
        install = [Path(staged.stdout.strip(), "stage/install.sh"), bin_dir / "pg_config"]
        subprocess.run(install, env=os.environ | {"DESTDIR": ""}, check=True, capture_output=True)
        yield bin_dir
    finally:
        rmtree(folder)


def measure(name: str, fixture: Fixture, batch: int, rounds: int, bin_dir: Path | None) -> Run:
    """A long run less a short one, which leaves out connecting and planning."""
    user = "team" if {"granted", "superuser"} & {*fixture.variants} else "postgres"
    clients = Clients(1, batch, script="lean", prepare="pooled" not in fixture.variants, user=user)
    warm_up = min(BACKLOG // batch, 100 * rounds)
    with Cluster(settings={"autovacuum": "off"}, bin_dir=bin_dir) as cluster:
        lab = Lab(cluster)
        lab.install(fixture.contender)
        with lab.database(fixture) as db:

            def run(count: int) -> None:
                with pgbench.start(db, clients, count) as running:
                    running.wait()
                if "next" in fixture.variants:
                    db.unfinished, db.held = db.unfinished + batch, db.held + batch

            def counted(count: int) -> dict[str, int]:
                # Neither run pays for the rows that those before it have left.
                db.connection.execute("VACUUM")
                cluster.stop()
                profile = RESULTS / "profiles" / f"{name}, {count}"
                counts = callgrind.count(cluster, db.name, partial(run, count), profile)
                cluster.start()
                db.connection = db.connect()
                return counts

            # Afterwards the loop itself has pushed all that waits, and what happens once is over.
            run(warm_up)
            short, long = counted(rounds // 3), counted(rounds // 3 + rounds)
    each = {key: (long[key] - short[key]) / (rounds * batch) for key in long}
    return Run({key: value for key, value in each.items() if value})


def counting(plan: Plan, who: str, what: str, fixture: Fixture, batch: int = 1) -> Case:
    name, rounds = f"{who}, {what}", plan.pick(600, 300, 6) // (10 if batch > 1 else 1) + 3
    one = ["lean_next"] if "next" in fixture.variants else ["lean_one"]
    variants = (*(one if batch == 1 else []), "lean", *fixture.variants)
    run = partial(measure, name, replace(fixture, variants=variants), batch, rounds)

    def on_baseline(_: Lab) -> Run:
        with baseline_server() as bin_dir:
            return run(bin_dir)

    return Case(
        name, fixture.contender, on_baseline if who == BASELINE else lambda _: run(None), 30
    )


def cases(plan: Plan) -> list[Case]:
    case = partial(counting, plan)
    plain, combined = Fixture(QUEUE_EXT), Fixture(QUEUE_EXT, variants=("next",))
    limited = Fixture(
        QUEUE_EXT, variants=("limited",), values={"limit": 10, "limited_queue": "bench"}
    )
    in_groups = grouped(QUEUE_EXT)
    everyone = [
        (OURS, plain),
        (BASELINE, plain),
        *((it.name, Fixture(it)) for it in [PGMQ, HAND_TUNED]),
    ]
    return [
        *(case(who, "single", fixture) for who, fixture in everyone),
        case(OURS, "single, queue_next", combined),
        *(case(who, "unprepared", replace(it, variants=("pooled",))) for who, it in everyone),
        *(case(who, "batch", fixture, 100) for who, fixture in everyone),
        case(OURS, "batch, queue_next", combined, 100),
        *(case(who, "limit", limited) for who in [OURS, BASELINE]),
        *(case(who, "groups", in_groups) for who in [OURS, BASELINE]),
        case(OURS, "groups, queue_next", replace(in_groups, variants=("grouped", "next"))),
    ]


BATCHES = {"single": 1, "batch": 100}
#: What is granted to the role, and how many more instructions than a superuser's it may cost.
GRANTS = {"a role with all queues": ("*", "≤ 1.02"), "a role with some": ("ben*", "≤ 1.05")}


def under_roles(plan: Plan) -> list[Case]:
    """Every caller but the owner pays for a change of user, with any rights and in any version."""
    fixtures = {
        "the extension's owner": Fixture(QUEUE_EXT),
        "another superuser": Fixture(QUEUE_EXT, variants=("superuser",)),
    } | {
        who: Fixture(QUEUE_EXT, variants=("granted",), values={"granted": queues})
        for who, (queues, _) in GRANTS.items()
    }
    return [
        counting(plan, who, what, fixture, batch)
        for what, batch in BATCHES.items()
        for who, fixture in fixtures.items()
    ]


def with_history(plan: Plan) -> list[Case]:
    fixtures = {
        "with history": Fixture(QUEUE_EXT),
        "without": Fixture(QUEUE_EXT, settings={"queue_ext.keep_history": "0"}),
    }
    return [
        counting(plan, who, what, fixture, batch)
        for what, batch in BATCHES.items()
        for who, fixture in fixtures.items()
    ]


SCENARIOS = [
    Scenario(
        "instructions",
        "Instructions for each job",
        cases,
        [
            ratio(f"{OURS}, {how}", f"{BASELINE}, {how}", wanted, "instructions")
            for how, wanted in [("single", "≤ 0.55"), ("batch", "≤ 0.75")]
        ],
        repeats=1,
        is_timed=False,
    ),
    Scenario(
        "rights",
        "Instructions for each job, by who makes the calls",
        under_roles,
        [
            ratio(f"{who}, {what}", f"another superuser, {what}", wanted, "instructions")
            for what in BATCHES
            for who, (_, wanted) in GRANTS.items()
        ],
        repeats=1,
        is_timed=False,
    ),
    Scenario(
        "history",
        "Instructions for each job, with and without queue_history",
        with_history,
        [
            ratio(f"with history, {it}", f"without, {it}", "< 1.02", "instructions")
            for it in BATCHES
        ],
        repeats=3,
        is_timed=False,
    ),
]
