"""A publish that three subscriptions match, among 10,000 and with only those three.

One client publishes again and again, each time in a commit of its own, and nobody works on the
queues. Waiting for the disk is the same on both sides and brings the ratio closer to 1, so the
target must also hold with asynchronous commit. subscriptions.py has the patterns.
"""

import json
from functools import partial

from bench import loop, subscriptions
from bench.contenders import QUEUE_EXT
from bench.fixture import CheckFailed, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.pgbench import Clients
from bench.scenarios.throughput import ASYNC_COMMIT
from bench.subscriptions import MATCHING, TOPIC
from bench.targets import ratio

FEW, MANY = "3 subscriptions", "10,000 subscriptions"
COUNTS = {FEW: len(MATCHING), MANY: 10_000}
COMMITS = {"": {}, ", asynchronous commit": ASYNC_COMMIT}


def run(count: int, settings: dict[str, str], publishes: int, lab: Lab) -> Run:
    values = {"topic": TOPIC, "subscriptions": json.dumps(subscriptions.among(count))}
    with lab.database(Fixture(QUEUE_EXT, (), ("topics",), values, settings)) as db:
        rate = loop.for_jobs(lab, db, Clients(1, script="push"), publishes).metrics["rate"]
        db.unfinished = publishes * len(MATCHING)
        if (found := db.row("subscribed")) != (count,):
            raise CheckFailed(f"there are {found[0]} subscriptions, not {count}")
        if (found := db.row("delivered")) != (dict.fromkeys(MATCHING, publishes),):
            raise CheckFailed(f"{publishes} publishes delivered {found[0]}")
    return Run({"publish_us": 1e6 / rate})


def cases(plan: Plan) -> list[Case]:
    publishes = plan.size(10_000, smoke=200)
    seconds = 1 + publishes / 2_000
    return [
        Case(name + suffix, QUEUE_EXT, partial(run, count, settings, publishes), seconds)
        for suffix, settings in COMMITS.items()
        for name, count in COUNTS.items()
    ]


SCENARIOS = [
    Scenario(
        "publish",
        "A publish among 10,000 subscriptions, of which 3 match",
        cases,
        [ratio(MANY + suffix, FEW + suffix, "≤ 2", "publish_us") for suffix in COMMITS],
    )
]
