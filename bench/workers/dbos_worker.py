"""Usage: python -m bench.workers.dbos_worker install | work"""

import os
import sys

from dbos import DBOS  # type: ignore[import-not-found]  # It lives in the peers' environment.

from bench.workers.protocol import BATCH, handle, report_until_stopped

URL = "postgresql://{PGUSER}@/{PGDATABASE}?host={PGHOST}&port={PGPORT}"


def workflow(_payload: object) -> None:
    handle(DBOS.workflow_id)


def configure(**settings: object) -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": URL.format_map(os.environ),
            "application_version": "1",
            # Processes that share an id would take over each other's jobs as they start.
            "executor_id": str(os.getpid()),
            "log_level": "ERROR",
            **settings,
        }
    )


def main() -> None:
    configure()
    DBOS.workflow(name="handle")(workflow)
    DBOS.launch()
    if sys.argv[1] == "install":
        DBOS.register_queue("bench", worker_concurrency=BATCH, polling_interval_sec=0.1)
    else:
        report_until_stopped()
    DBOS.destroy()


if __name__ == "__main__":
    main()
