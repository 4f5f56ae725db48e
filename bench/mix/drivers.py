"""The program that plays the schedule against each contender, and how it is run."""

import json
import subprocess
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from bench import contenders, machine, peers
from bench.contenders import Command
from bench.fixture import CheckFailed
from bench.mix import workload
from bench.mix.ledger import Ledger
from bench.mix.workload import Feature, Shape
from bench.stores import Store
from harness import ROOT, wait_until

#: How many jobs of one queue may run at once; no contender that keeps up needs so many.
SLOTS = 50
#: The most pushes under way. One that has to wait for them is late by the contender's doing.
PRODUCERS = 8
#: The interval of every contender that polls for jobs.
POLL_SECONDS = 0.1

#: The pieces of `sql/mix/` that workers/mix/sql.mjs sends.
STATEMENTS = ["push", "claim", "claim_grouped", "ack", "fail", "lock", "depth", "sweep"]


@dataclass(frozen=True)
class Driver:
    command: Command
    features: Collection[Feature]
    #: Whether it is sent `STATEMENTS`.
    takes_sql: bool = False


def _node(name: str) -> Command:
    return lambda: peers.node_program(f"mix/{name}.mjs")


def _python(name: str) -> Command:
    return lambda: peers.python_program(f"mix.{name}")


def _all_but(*lacking: Feature) -> set[Feature]:
    return set(Feature) - set(lacking)


DRIVERS = {
    contenders.QUEUE_EXT: Driver(_node("sql"), _all_but(), takes_sql=True),
    contenders.PGMQ: Driver(
        _node("sql"), _all_but(Feature.PRIORITIES, Feature.LIMIT, Feature.DEDUPE), takes_sql=True
    ),
    contenders.GRAPHILE_WORKER: Driver(
        _node("graphile_worker"), _all_but(Feature.LIMIT, Feature.LEASES, Feature.OWN_ACKS)
    ),
    contenders.PG_BOSS: Driver(_node("pg_boss"), _all_but(Feature.OWN_ACKS)),
    contenders.DBOS: Driver(_python("dbos_driver"), _all_but(Feature.LEASES, Feature.OWN_ACKS)),
    contenders.AWA: Driver(_python("awa_driver"), _all_but(Feature.GROUPS, Feature.OWN_ACKS)),
    contenders.BULLMQ: Driver(_node("bullmq"), _all_but(Feature.GROUPS, Feature.OWN_ACKS)),
    contenders.HAND_TUNED: Driver(
        _node("sql"), _all_but(Feature.LIMIT, Feature.GROUPS, Feature.DEDUPE), takes_sql=True
    ),
}


class Playing:
    """A driver under way. Its clock reads 0 at the end of the warm-up."""

    def __init__(self, process: "subprocess.Popen[str]", zero: float) -> None:
        self._process = process
        self._zero = zero

    def now(self) -> float:
        if self._process.poll() is not None:
            raise CheckFailed(f"the driver ended with status {self._process.returncode}")
        return time.monotonic() - self._zero

    def sleep_until(self, second: float) -> None:
        while (left := second - self.now()) > 0:
            time.sleep(min(left, 1))

    def cpu_seconds(self) -> float:
        return machine.server_cpu_seconds(self._process.pid)


@contextmanager
def play(
    driver: Driver, store: Store, shape: Shape, payload: str, ledger: Ledger
) -> Iterator[Playing]:
    """Plays the ledger's jobs until the block ends. workers/mix/script.mjs is the other side."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        driver.command(), stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=store.env
    ) as process:
        assert process.stdin is not None
        ready = threading.Event()

        def listen() -> None:
            for line in process.stdout or ():
                if ready.is_set():
                    ledger.enter(line)
                ready.set()

        listener = threading.Thread(target=listen)
        listener.start()
        try:
            script = _script(driver, store, shape, payload, ledger)
            print(json.dumps(script), file=process.stdin, flush=True)
            wait_until(lambda: ready.is_set() or not listener.is_alive(), 120, message="the driver")
            if not ready.is_set():
                raise CheckFailed("the driver did not start")
            zero = time.monotonic() + 0.1 + shape.warm_up
            print(zero, file=process.stdin, flush=True)
            yield Playing(process, zero)
            process.stdin.close()
            if process.wait(timeout=60) != 0:
                raise CheckFailed(f"the driver ended with status {process.returncode}")
        finally:
            process.kill()
            listener.join()


def _script(
    driver: Driver, store: Store, shape: Shape, payload: str, ledger: Ledger
) -> dict[str, object]:
    sql = store.db.sql if store.db and driver.takes_sql else None
    return {
        "queues": workload.QUEUES,
        "limited": workload.LIMITED,
        "grouped": workload.GROUPED,
        "deduped": workload.DEDUPED,
        "limit": workload.LIMIT,
        "slots": SLOTS,
        "producers": PRODUCERS,
        "poll": POLL_SECONDS,
        "lease": shape.lease,
        "sweep": shape.sweep,
        "text": json.loads(payload)["text"],
        "sql": {name: sql[name] for name in STATEMENTS} if sql else None,
        "jobs": [asdict(job) for job in ledger.jobs],
    }
