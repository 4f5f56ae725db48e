"""Usage: python -m bench.workers.queue_ext_worker work"""

import os
import threading

import psycopg

from bench.workers.protocol import BATCH, handle, report_until_stopped

CLAIM = "SELECT id, receipt, payload FROM queue_claim(%s, %s, queue => 'bench', wait => '0.5 s')"
ACK = "SELECT queue_ack_many(%s, if_stale => 'error')"


def main() -> None:
    reporter = threading.Thread(target=report_until_stopped, daemon=True)
    reporter.start()
    with psycopg.connect(autocommit=True) as db:
        while reporter.is_alive():
            jobs = db.execute(CLAIM, [str(os.getpid()), BATCH]).fetchall()
            for job_id, _receipt, _payload in jobs:
                handle(job_id)
            db.execute(ACK, [[receipt for _, receipt, _ in jobs]])


if __name__ == "__main__":
    main()
