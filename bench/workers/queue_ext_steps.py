"""Usage: python -m bench.workers.queue_ext_steps {alone,together} THREADS work"""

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
CHECKPOINTS = """
    SELECT bool_and(queue_checkpoint(receipt, %s, value))
    FROM jsonb_each(%s) step (receipt, value)"""

#: As `NEXT` returns it.
Job = tuple[int, str, object, dict[str, object] | None]


def save(db: psycopg.Cursor[Any], statement: str, *arguments: str) -> None:
    if db.execute(statement, arguments).fetchone() != (True,):
        raise RuntimeError("a receipt is stale")


def alone(db: psycopg.Cursor[Any], jobs: list[Job]) -> None:
    """One workflow after another, with a commit for each step that is not found."""
    for job_id, receipt, value, found in jobs:
        for name in STEPS:
            if found and name in found:
                value = found[name]
            else:
                value = run_step(job_id, name, value)
                save(db, CHECKPOINT, receipt, name, json.dumps(value))


def together(db: psycopg.Cursor[Any], jobs: list[Job]) -> None:
    """The workflows side by side, with a commit for each step of them all."""
    values = {receipt: payload for _, receipt, payload, _ in jobs}
    for name in STEPS:
        new = {}
        for job_id, receipt, _, found in jobs:
            if found and name in found:
                values[receipt] = found[name]
            else:
                values[receipt] = new[receipt] = run_step(job_id, name, values[receipt])
        if new:
            save(db, CHECKPOINTS, name, json.dumps(new))


def work(way: str, batch: int, stop: threading.Event) -> None:
    run = {"alone": alone, "together": together}[way]
    with psycopg.connect(autocommit=True) as connection, connection.cursor() as db:
        jobs: list[Job] = []
        while not stop.is_set():
            done = [receipt for _, receipt, _, _ in jobs]
            jobs = db.execute(NEXT, [str(os.getpid()), batch, done]).fetchall()
            run(db, jobs)


def main() -> None:
    way, threads, stop = sys.argv[1], int(sys.argv[2]), threading.Event()
    for _ in range(threads):
        threading.Thread(target=work, args=(way, IN_HAND // threads, stop)).start()
    try:
        report_until_stopped()
    finally:
        stop.set()


if __name__ == "__main__":
    main()
