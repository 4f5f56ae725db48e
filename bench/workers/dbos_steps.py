"""Usage: python -m bench.workers.dbos_steps THREADS work"""

import sys
from collections.abc import Callable

from dbos import DBOS  # type: ignore[import-not-found]  # It lives in the peers' environment.

from bench.workers.dbos_worker import configure
from bench.workers.protocol import report_until_stopped
from bench.workers.steps import STEPS, run_step

#: For the threads that dequeue and listen, so that no workflow waits for a connection.
SPARE_CONNECTIONS = 4


def durable_step(name: str) -> Callable[[object], object]:
    def step(previous: object) -> object:
        return run_step(DBOS.workflow_id, name, previous)

    decorated: Callable[[object], object] = DBOS.step(name=name)(step)
    return decorated


def main() -> None:
    threads = int(sys.argv[1])
    configure(
        max_executor_threads=threads,
        sys_db_pool_size=threads + SPARE_CONNECTIONS,
        # By default it tests a connection before each use, which costs a round trip.
        db_engine_kwargs={"pool_pre_ping": False},
    )
    steps = [durable_step(name) for name in STEPS]

    def workflow(value: object) -> None:
        for step in steps:
            value = step(value)

    DBOS.workflow(name="handle")(workflow)
    DBOS.launch()
    report_until_stopped()
    DBOS.destroy()


if __name__ == "__main__":
    main()
