"""The real mix for awa."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import awa  # type: ignore[import-not-found]  # It lives in the peers' environment.

from bench.workers.awa_worker import URL
from bench.workers.mix.script import Job, Script

script = Script()


@dataclass
class Mixed:
    number: int
    text: str


async def handler(job: Any) -> object:
    number = job.args.number
    seconds, outcome = script.start(number)
    made = script.attempts_made[number]
    await asyncio.sleep(seconds)
    script.stop(number, outcome)
    if outcome == "fail":
        return awa.RetryAfter(2 ** (made - 1))
    # To return is to ack, so a dead worker's handler stays until the job is taken from it.
    while outcome == "die" and not job.is_cancelled() and script.attempts_made[number] == made:
        await asyncio.sleep(0.25)
    return None


async def main() -> None:
    url = URL.format_map(os.environ)
    # Each queue keeps a connection for LISTEN. More would only plan the same statements again.
    workers = awa.AsyncClient(url, max_connections=len(script["queues"]) + 10)
    producers = awa.AsyncClient(url, max_connections=script["producers"] // 2)
    workers.task(Mixed, queue=script["queues"][0])(handler)
    await workers.start(
        [
            {
                "name": queue,
                "max_workers": script["limit" if queue == script["limited"] else "slots"],
                "deadline_duration_ms": round(script["lease"] * 1000),
            }
            for queue in script["queues"]
        ],
        # The documented default. A promotion interval below the default does harm: a chore that
        # overruns its interval three times is suspended for 120 of them.
        queue_storage_lease_rotate_interval_ms=1000,
        deadline_rescue_interval_ms=round(script["sweep"] * 1000),
    )

    async def push(job: Job, delay: float | None) -> None:
        with suppress(awa.UniqueConflict):
            await producers.insert(
                Mixed(job["number"], script["text"]),
                queue=job["queue"],
                priority=1 + job["priority"],
                run_at=None if delay is None else datetime.now(UTC) + timedelta(seconds=delay),
                unique_opts={"by_args": True} if job["key"] else None,
            )

    await script.play(push, depth=workers.health_check)


if __name__ == "__main__":
    asyncio.run(main())
