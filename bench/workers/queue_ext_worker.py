"""Usage: python -m bench.workers.queue_ext_worker work"""

import os
import threading

import psycopg

from bench.workers.protocol import BATCH, handle, report_until_stopped

NEXT = """
    SELECT id, receipt, payload
    FROM queue_next(%s, %s, queue => 'bench', ack => %s, wait => '0.5 s', if_stale => 'error')"""


def main() -> None:
    reporter = threading.Thread(target=report_until_stopped, daemon=True)
    reporter.start()
    with psycopg.connect(autocommit=True) as db:
        done: list[str] = []
        while reporter.is_alive():
            jobs = db.execute(NEXT, [str(os.getpid()), BATCH, done]).fetchall()
            for job_id, _receipt, _payload in jobs:
                handle(job_id)
            done = [receipt for _, receipt, _ in jobs]


if __name__ == "__main__":
    main()
