"""A nightly report that fans out to one job a shop and is joined again.

    python nightly.py install              # the tables and the schedule
    python nightly.py work                 # start as many as you like

    plan --+-- sum (shop a) --+-- join
           +-- sum (shop b) --+

Each step commits together with its ack, so it takes effect exactly once.
"""

import os
import sys
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

INSTALL = """
    CREATE TABLE IF NOT EXISTS sales (shop text NOT NULL, day date NOT NULL, cents int NOT NULL);
    CREATE TABLE IF NOT EXISTS reports (day date PRIMARY KEY, cents_by_shop jsonb NOT NULL);
    SELECT queue_schedule('nightly-report', '30 2 * * *', '{"step": "plan"}', queue => 'reports');
"""

# The day comes from the push, so a job that runs late still reports on the right one.
FAN_OUT = """
    WITH yesterday AS (
        SELECT (pushed_at AT TIME ZONE 'UTC')::date - 1 AS day FROM queue_jobs WHERE id = %(id)s
    ), parts AS (
        SELECT coalesce(jsonb_agg(DISTINCT jsonb_build_object(
                   'step', 'sum', 'day', day, 'shop', shop)), '[]') AS payloads
        FROM sales JOIN yesterday USING (day)
    )
    SELECT queue_push(
        jsonb_build_object('step', 'join', 'day', day), queue => 'reports', parent_id => %(id)s,
        depends_on => ARRAY(
            SELECT queue_push_many(payloads, queue => 'reports', parent_id => %(id)s)))
    FROM yesterday, parts
"""

SUM = """
    SELECT jsonb_build_object(%(shop)s::text, sum(cents))
    FROM sales WHERE shop = %(shop)s AND day = %(day)s
"""

PART_RESULTS = """
    SELECT part.state, part.result
    FROM queue_jobs AS job, unnest(job.depends_on) AS part_id, queue_result(part_id) AS part
    WHERE job.id = %s
"""


def run_step(db: psycopg.Connection, job: int, payload: dict[str, Any]) -> Jsonb | None:
    """Do one job's work, and return its result."""
    match payload["step"]:
        case "plan":
            db.execute(FAN_OUT, {"id": job})
        case "sum":
            [(total,)] = db.execute(SUM, payload)
            return Jsonb(total)
        case "join":
            totals: dict[str, int] = {}
            for state, result in db.execute(PART_RESULTS, [job]):
                if state != "done":
                    raise LookupError("a part's result has outlived keep_results")
                totals |= result
            db.execute("INSERT INTO reports VALUES (%s, %s)", [payload["day"], Jsonb(totals)])
        case unknown:
            raise ValueError(f"unknown step {unknown}")
    return None


def work(db: psycopg.Connection) -> None:
    claim = "SELECT id, receipt, payload FROM queue_claim(%s, queue => 'reports', wait => '2 s')"
    while True:
        for job, receipt, payload in db.execute(claim, [f"reporter-{os.getpid()}"]).fetchall():
            try:
                with db.transaction():
                    result = run_step(db, job, payload)
                    # If another worker has the job by now, the error undoes our work.
                    db.execute("SELECT queue_ack(%s, %s, if_stale => 'error')", [receipt, result])
            except Exception as error:
                db.execute("SELECT queue_fail(%s, %s)", [receipt, ascii(error)])


if __name__ == "__main__":
    # No prepared statements: behind a pooler, each transaction may get another session.
    with psycopg.connect(autocommit=True, prepare_threshold=None) as connection:
        match sys.argv[1:]:
            case ["install"]:
                connection.execute(INSTALL)
            case ["work"]:
                work(connection)
            case _:
                sys.exit(__doc__)
