"""Usage: python -m bench.workers.awa_worker install | load COUNT PAYLOAD | work"""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from typing import Any

import awa  # type: ignore[import-not-found]  # It lives in the peers' environment.

from bench.workers.protocol import handle, report_until_stopped

URL = "postgresql:///{PGDATABASE}?host={PGHOST}&port={PGPORT}&user={PGUSER}"

#: As in awa's own benchmark of empty jobs.
MAX_WORKERS = 1024


@dataclass
class Empty:
    text: str


async def run_job(job: Any) -> None:
    handle(job.id)


async def main() -> None:
    async with awa.AsyncClient(URL.format_map(os.environ)) as client:
        if sys.argv[1] == "install":
            await client.migrate()
            await client.install_queue_storage()
        elif sys.argv[1] == "load":
            jobs = [Empty(**json.loads(sys.argv[3]))] * int(sys.argv[2])
            await client.enqueue_many_copy(jobs, queue="bench")
        else:
            client.task(Empty, queue="bench")(run_job)
            await client.start([("bench", MAX_WORKERS)])
            await asyncio.to_thread(report_until_stopped)
            await client.shutdown()


if __name__ == "__main__":
    asyncio.run(main())
