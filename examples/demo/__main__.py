"""`make demo`: 50 worker processes drain 16,000 jobs from a throwaway, durable server.

Some jobs fail at their first attempt. One hangs, and its worker is killed with SIGKILL; the jobs
that it held come back when their lease ends.
"""

import multiprocessing
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection as Pipe
from multiprocessing.process import BaseProcess

from psycopg.types.json import Jsonb

from demo.mailer import work
from harness import Cluster, Connection

WORKERS = 50
PRIORITIES = {"urgent": (-1, 2_000), "normal": (0, 8_000), "bulk": (1, 6_000)}
JOBS = sum(count for _, count in PRIORITIES.values())
FAIL_EVERY = 50
HANGING_JOB = 501
GIVE_UP_AFTER = 300  # seconds

# A worker's very first statement names `sent`, so this runs before any of them starts.
SET_UP = """
    SELECT queue_configure('mail', lease => '2 s', backoff => '100 ms');
    CREATE TABLE pushed (job_id bigint);
    CREATE TABLE sent (job_id bigint, attempt int, at timestamptz DEFAULT now());
"""


def trouble(priority_name: str, number: int) -> str | None:
    if (priority_name, number) == ("urgent", HANGING_JOB):
        return "hangs"
    return "fails" if number % FAIL_EVERY == 0 else None


def push_jobs(db: Connection) -> None:
    """Pushes the least urgent first, in one transaction, and notes the ids in `pushed`."""
    push = "INSERT INTO pushed SELECT queue_push_many(%s, queue => 'mail', priority => %s)"
    with db.transaction():
        for name, (priority, count) in reversed(PRIORITIES.items()):
            mails = [
                {"to": f"user{n}@example.com", "trouble": trouble(name, n)} for n in range(count)
            ]
            db.execute(push, [Jsonb(mails), priority])


@contextmanager
def start_workers(dsn: str, stuck: Pipe) -> Iterator[dict[str, BaseProcess]]:
    workers: dict[str, BaseProcess] = {}
    try:
        for number in range(1, WORKERS + 1):
            name = f"worker-{number}"
            process = multiprocessing.get_context("fork").Process(
                target=work, args=(dsn, name, stuck)
            )
            process.start()
            workers[name] = process
        yield workers
    finally:
        for worker in workers.values():
            worker.kill()
            worker.join()


def show(line: str, final: bool = False) -> None:
    """On a terminal, writes over the last line unless that was final."""
    if sys.stdout.isatty():
        print(f"\r\033[K{line}", end="\n" if final else "", flush=True)
    else:
        print(line, flush=True)


def progress(db: Connection) -> tuple[int, str]:
    """How many jobs are unfinished, and a line that shows how far each priority is."""
    left: dict[int, int] = dict(
        db.execute("""
            SELECT priority, count(*) FROM queue_jobs
            WHERE state IN ('scheduled', 'ready', 'running') GROUP BY priority
        """).fetchall()
    )
    bars = [
        f"{name} [{'#' * (10 * (count - left.get(priority, 0)) // count):<10}]"
        for name, (priority, count) in PRIORITIES.items()
    ]
    unfinished = sum(left.values())
    return unfinished, f"{JOBS - unfinished:>6,} done  {'  '.join(bars)}"


def watch(db: Connection, workers: dict[str, BaseProcess], stuck: Pipe) -> list[int]:
    """Shows progress until the queue is empty. Returns the jobs that a worker was killed in."""
    interrupted: list[int] = []
    deadline = time.monotonic() + GIVE_UP_AFTER
    while True:
        unfinished, line = progress(db)
        over = unfinished == 0 or time.monotonic() > deadline
        show(line, final=over)
        if over:
            return interrupted
        if stuck.poll(0.25 if sys.stdout.isatty() else 1):
            name, job_id = stuck.recv()
            workers[name].kill()
            interrupted.append(job_id)
            show(f"kill -9 {name}, in the middle of job {job_id}", final=True)


def report(db: Connection, interrupted: list[int], started: float) -> bool:
    """Prints the rate, and compares what was sent with what was pushed."""
    [(sent, retried, finished)] = db.execute("""
        SELECT count(*), count(*) FILTER (WHERE attempt > 1), extract(epoch FROM max(at))::float8
        FROM sent
    """).fetchall()
    [(once, lost, repeated)] = db.execute("""
        SELECT count(*) FILTER (WHERE times = 1), count(*) FILTER (WHERE times IS NULL),
               count(*) FILTER (WHERE times > 1)
        FROM pushed
        LEFT JOIN (SELECT job_id, count(*) AS times FROM sent GROUP BY 1) s USING (job_id)
    """).fetchall()
    recovered = db.execute("SELECT job_id, attempt FROM sent WHERE job_id = ANY(%s)", [interrupted])

    print()
    for job_id, attempt in recovered:
        print(f"Job {job_id} outlived its killed worker and was finished at attempt {attempt}.")
    print(f"{retried:,} jobs needed another attempt.")
    if sent:
        seconds = finished - started
        print(f"{sent:,} jobs in {seconds:.1f} s: {sent / seconds:,.0f} jobs a second.")
    ok = bool(once == sent == JOBS)
    print(
        f"{'OK' if ok else 'FAILED'}: {once:,} of {JOBS:,} jobs finished exactly once, "
        f"{lost} lost, {repeated} repeated."
    )
    return ok


def main() -> int:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    print(f"Starting a throwaway PostgreSQL and {WORKERS} workers.", flush=True)
    reports, stuck = multiprocessing.Pipe(duplex=False)
    with Cluster(durable=True) as cluster:
        dbname = cluster.create_database("demo")
        with cluster.connect(dbname) as db:
            db.execute(SET_UP)
        with start_workers(cluster.dsn(dbname), stuck) as workers, cluster.connect(dbname) as db:
            print(f"Pushing {JOBS:,} jobs; one in {FAIL_EVERY} will fail at first.", flush=True)
            started = time.time()
            push_jobs(db)
            interrupted = watch(db, workers, reports)
            return 0 if report(db, interrupted, started) else 1


if __name__ == "__main__":
    sys.exit(main())
