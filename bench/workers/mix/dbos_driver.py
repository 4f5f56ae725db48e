"""The real mix for DBOS. Only a job that is to fail has a step, since steps are what it retries."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import (  # type: ignore[import-not-found]  # It lives in the peers' environment.
    DBOS,
    SetEnqueueOptions,
)

from bench.workers.dbos_worker import URL
from bench.workers.mix.script import Job, Script

#: Polling every queue as often as the others do would take half of what one process can do.
POLL_SECONDS = 0.25

script = Script()


def attempt(number: int) -> None:
    seconds, outcome = script.start(number)
    time.sleep(seconds)
    script.stop(number, outcome)
    if outcome == "fail":
        raise RuntimeError("as scripted")


retried = DBOS.step(retries_allowed=True, max_attempts=20)(attempt)


def work(number: int, _text: str) -> None:
    (retried if len(script["jobs"][number]["attempts"]) > 1 else attempt)(number)


workflow = DBOS.workflow(name="mixed")(work)


def enqueue(job: Job, delay: float | None) -> None:
    with SetEnqueueOptions(
        priority=1 + job["priority"],
        delay_seconds=delay,
        queue_partition_key=job["group"],
        deduplication_id=job["key"],
        duplication_policy="return-existing" if job["key"] else None,
    ):
        DBOS.enqueue_workflow(job["queue"], workflow, job["number"], script["text"])


def depth() -> None:
    DBOS.list_queued_workflows(status="ENQUEUED", load_input=False, limit=1000)


def main() -> None:
    DBOS(
        config={
            "name": "bench",
            "system_database_url": URL.format_map(os.environ),
            "application_version": "1",
            "sys_db_pool_size": 2 * len(script["queues"]) + script["producers"],
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    DBOS.delete_queue("bench")
    limits = {
        script["limited"]: {"global_concurrency": script["limit"]},
        script["grouped"]: {"partition_concurrency": 1},
    }
    for queue in script["queues"]:
        limit = limits.get(queue, {"worker_concurrency": script["slots"]})
        poll = script["poll"] if queue in limits else POLL_SECONDS
        DBOS.register_queue(queue, polling_interval_sec=poll, **limit)

    threads = ThreadPoolExecutor(script["producers"] + 1)
    asyncio.run(
        script.play(
            push=lambda job, delay: asyncio.wrap_future(threads.submit(enqueue, job, delay)),
            depth=lambda: asyncio.wrap_future(threads.submit(depth)),
        )
    )


if __name__ == "__main__":
    main()
