"""The SQL API as Python calls, so that a test reads like the rule it checks."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import namedtuple_row

from harness import wait_until

Row = Any  # A named tuple with the columns of whatever was selected.


class Queue:
    """One connection. `q.ack(receipt, if_stale="error")` returns what `queue_ack` does."""

    def __init__(self, db: psycopg.Connection[Any], schema: str = "public") -> None:
        self.db = db
        self.schema = schema

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return lambda *args, **named: self.call(function, *args, **named).fetchall()[0][0]

    def call(self, function: str, /, *args: object, **named: object) -> psycopg.Cursor[Row]:
        """Run `queue_<function>`. A string reaches the server untyped, so it suits any argument."""
        arguments = [sql.Composed([sql.Placeholder()])] * len(args)
        arguments += [sql.SQL("{} => %s").format(sql.Identifier(name)) for name in named]
        statement = sql.SQL("SELECT * FROM {}({})").format(
            sql.Identifier(self.schema, f"queue_{function}"), sql.SQL(", ").join(arguments)
        )
        return self._cursor().execute(statement, [*args, *named.values()])

    def view(self, name: str, /, **where: object) -> list[Row]:
        """The rows of `queue_<name>` that have the given values, by its first column."""
        conditions = [sql.SQL("{} = %s").format(sql.Identifier(column)) for column in where]
        statement = sql.SQL("SELECT * FROM {} WHERE {} ORDER BY 1").format(
            sql.Identifier(self.schema, f"queue_{name}"),
            sql.SQL(" AND ").join([sql.SQL("true"), *conditions]),
        )
        return self._cursor().execute(statement, list(where.values())).fetchall()

    def column(self, statement: str, *params: object) -> list[Any]:
        return [row[0] for row in self.db.execute(statement, params or None)]

    def value(self, statement: str, *params: object) -> Any:
        (only,) = self.column(statement, *params)
        return only

    def now(self) -> datetime:
        moment: datetime = self.value("SELECT clock_timestamp()")
        return moment

    def push(self, payload: object = "job", **options: object) -> int:
        document = json.dumps(payload, ensure_ascii=False)  # SQL_ASCII refuses \u escapes.
        return int(self.call("push", document, **options).fetchall()[0][0])

    def push_many(self, count: int, **options: object) -> list[int]:
        return [row[0] for row in self.call("push_many", json.dumps([*range(count)]), **options)]

    def claim(self, n: int = 1, worker: str = "w", **options: object) -> list[Row]:
        return self.call("claim", worker, n, **options).fetchall()

    def claim_ids(self, n: int = 100, **options: Any) -> list[int]:
        return [job.id for job in self.claim(n, **options)]

    def take(self, **options: Any) -> Row:
        """Claim the next job, which must be there."""
        (job,) = self.claim(1, **options)
        return job

    def outcome(self, job_id: int, **options: object) -> tuple[Any, ...]:
        (row,) = self.call("result", job_id, **options)
        return tuple(row)

    def job(self, job_id: int) -> Row:
        (row,) = self.view("jobs", id=job_id)
        return row

    def states(self, *job_ids: int) -> list[str]:
        return [self.outcome(job_id)[0] for job_id in job_ids]

    def outlive(self, moment: datetime) -> None:
        """Return once the server's clock has passed `moment`."""
        wait_until(lambda: self.now() > moment)

    def await_chores(self, done: Callable[[], object]) -> None:
        """Wait for the background worker to bring `done` about, or stand in if there is none."""
        by_hand = "queue_ext" not in self.value("SHOW shared_preload_libraries")

        def check() -> bool:
            if by_hand:
                self.maintain()
            # The views call a lapsed job ready while the worker may still hold it to put it back.
            lapsed = """SELECT pg_catalog.count(*) FROM queue_ext.job
                        WHERE lease_until OPERATOR(pg_catalog.<=) pg_catalog.clock_timestamp()"""
            return bool(done()) and not self.value(lapsed)

        wait_until(check)

    def _cursor(self) -> psycopg.Cursor[Row]:
        return self.db.cursor(row_factory=namedtuple_row)
