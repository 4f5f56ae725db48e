"""1,000 jobs with options of their own, against `queue_push_many` of the same payloads.

The time is that of one prepared call, at the client: sending the JSON as text, the server's parsing
of it, the push, a durable commit, and the count of the rows coming back. The text is written before
the clock starts. One client makes the calls in a row, on a queue that starts empty and that nobody
works on, and a run's figure is its median call.

The options make the text three times as long, so a second column has the time of a statement that
is sent the same text and only parses it.
"""

import json
import random
import statistics
import time
from collections.abc import Sequence
from functools import partial

from bench import loop
from bench.contenders import QUEUE_EXT
from bench.fixture import CheckFailed, Database, Fixture
from bench.lab import Lab
from bench.model import Case, Plan, Run, Scenario
from bench.targets import ratio

JOBS = 1_000

MANY, EACH, KEYED = "queue_push_many", "queue_push_jobs", "queue_push_jobs, with dedupe keys"
FEW = "queue_push_jobs, three options"


def job(payload: object, draw: random.Random, name: str) -> dict[str, object]:
    """No delay ends and no job expires during a run."""
    trace = f"00-{draw.randbytes(16).hex()}-{draw.randbytes(8).hex()}-01"
    options = {
        "queue": "bench",
        "priority": draw.randrange(10),
        "delay": f"{draw.randrange(600, 3_600)} seconds",
        "max_attempts": draw.randrange(1, 21),
        "headers": {"traceparent": trace},
        "timeout": f"{draw.randrange(10, 600)} seconds",
        "expires_in": f"{draw.randrange(7_200, 86_400)} seconds",
    }
    if name == FEW:
        options = {key: options[key] for key in ["queue", "priority", "max_attempts", "timeout"]}
    key = {"dedupe_key": draw.randbytes(16).hex()} if name == KEYED else {}
    return {"payload": payload, **options, **key}


def documents(name: str, payload: object, count: int) -> list[str]:
    draw = random.Random(0)

    def element() -> object:
        return payload if name == MANY else job(payload, draw, name)

    arrays = ([element() for _ in range(JOBS)] for _ in range(count))
    return [json.dumps(array, separators=(",", ":")) for array in arrays]


def median_ms(db: Database, statement: str, texts: Sequence[str]) -> float:
    sql, seconds = db.sql[statement], []
    for text in texts:
        started = time.perf_counter()
        answer = db.connection.execute(sql, [text], prepare=True).fetchone()
        seconds.append(time.perf_counter() - started)
        if answer != (JOBS,):
            raise CheckFailed(f"a call with {JOBS} jobs answered {answer}")
    return statistics.median(seconds[loop.WARM_UP_ROUNDS :]) * 1000


def run(name: str, calls: int, lab: Lab) -> Run:
    fixture = Fixture(QUEUE_EXT, (), ("payloads" if name == MANY else "jobs",))
    texts = documents(name, json.loads(fixture.payload), loop.WARM_UP_ROUNDS + calls)
    jobs = JOBS * len(texts)
    with lab.database(fixture) as db:
        first = loop.read(lab, db, JOBS)
        metrics = {"query_ms": median_ms(db, "send", texts)}
        last = loop.read(lab, db, JOBS)
        metrics["parse_ms"] = median_ms(db, "only_parse", texts)
        db.unfinished = jobs
        expected = (jobs * (name in (EACH, KEYED)), jobs * (name == KEYED))
        if (found := db.row("with_options")) != expected:
            raise CheckFailed(f"jobs with (options, keys) are {found}, not {expected}")
    return Run(metrics | {"wal": (last.wal_bytes - first.wal_bytes) / jobs})


def cases(plan: Plan) -> list[Case]:
    calls = plan.pick(100, 30, 3)
    return [
        Case(name, QUEUE_EXT, partial(run, name, calls), 1 + calls * seconds_each)
        for name, seconds_each in [(MANY, 0.01), (FEW, 0.02), (EACH, 0.04), (KEYED, 0.06)]
    ]


SCENARIOS = [
    Scenario(
        "push_jobs",
        "A push of 1,000 jobs, each with its own options",
        cases,
        [ratio(name, MANY, "≤ 2", "query_ms") for name in [FEW, EACH]],
    )
]
