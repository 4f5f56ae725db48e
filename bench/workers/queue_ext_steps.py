"""Usage: python -m bench.workers.queue_ext_steps THREADS work"""

import json
import os
import sys
import threading
from typing import Any

import psycopg

from bench.workers.protocol import report_until_stopped
from bench.workers.steps import IN_HAND, STEPS, run_step

NEXT = """
    SELECT id, receipt, payload, checkpoints
    FROM queue_next(%s, %s, queue => 'bench', ack => %s, wait => '0.5 s', if_stale => 'error')"""
CHECKPOINT = "SELECT queue_checkpoint(%s, %s, %s)"


def workflow(
    db: psycopg.Cursor[Any], job_id: int, receipt: str, value: object, found: dict[str, object]
) -> None:
    """Skips the steps that it finds. A step's checkpoint is committed before the next begins."""
    for name in STEPS:
        if name in found:
            value = found[name]
            continue
        value = run_step(job_id, name, value)
        if db.execute(CHECKPOINT, [receipt, name, json.dumps(value)]).fetchone() != (True,):
            raise RuntimeError(f"the receipt of job {job_id} is stale")


def work(batch: int, stop: threading.Event) -> None:
    with psycopg.connect(autocommit=True) as connection, connection.cursor() as db:
        done: list[str] = []
        while not stop.is_set():
            jobs = db.execute(NEXT, [str(os.getpid()), batch, done]).fetchall()
            for job_id, receipt, payload, checkpoints in jobs:
                workflow(db, job_id, receipt, payload, checkpoints or {})
            done = [receipt for _, receipt, _, _ in jobs]


def main() -> None:
    threads, stop = int(sys.argv[1]), threading.Event()
    for _ in range(threads):
        threading.Thread(target=work, args=(IN_HAND // threads, stop)).start()
    try:
        report_until_stopped()
    finally:
        stop.set()


if __name__ == "__main__":
    main()
