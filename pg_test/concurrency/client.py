"""One connection's view of the queue, for tests that need several."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, TypeVar

from psycopg import sql
from psycopg.types.json import Jsonb

from harness import Connection, wait_until

T = TypeVar("T")

#: Seconds after which something that should have happened at once counts as never.
PATIENCE = 30


class Job(NamedTuple):
    id: int
    receipt: str
    attempt: int
    group: str | None


def ids(jobs: Iterable[Job]) -> list[int]:
    return [job.id for job in jobs]


class Client:
    """Calls go to `self.queue` unless they name another, and commit unless `begin` came first."""

    def __init__(self, connection: Connection, queue: str = "default") -> None:
        self.connection = connection
        self.queue = queue
        self.pid = connection.info.backend_pid
        self._thread = ThreadPoolExecutor(1)
        # No test waits for a lock on purpose for long, so such a wait becomes an error.
        self.run(f"SET lock_timeout = '{PATIENCE} s'")

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description is not None else []

    def value(self, query: str, *values: object) -> Any:
        [(value,)] = self.run(query, *values)
        return value

    def rows(self, function: str, *arguments: object, **named: object) -> list[tuple[Any, ...]]:
        """Calls queue_<function> with these arguments."""
        places: list[sql.Composable] = [sql.Placeholder()] * len(arguments)
        places += [sql.SQL("{} => %s").format(sql.Identifier(name)) for name in named]
        query = sql.SQL("SELECT * FROM {}({})").format(
            sql.Identifier(f"queue_{function}"), sql.SQL(", ").join(places)
        )
        return self.run(query.as_string(), *arguments, *named.values())

    def call(self, function: str, *arguments: object, **named: object) -> Any:
        """The same for a function that returns one value."""
        [(value,)] = self.rows(function, *arguments, **named)
        return value

    def configure(self, **settings: object) -> None:
        self.call("configure", self.queue, **settings)

    def push(self, **options: Any) -> int:
        return int(self.call("push", Jsonb(None), **{"queue": self.queue} | options))

    def push_many(self, count: int, **options: Any) -> list[int]:
        pushed = self.rows("push_many", Jsonb([None] * count), **{"queue": self.queue} | options)
        return [id for (id,) in pushed]

    def claim(self, n: int = 1, worker: str = "worker", **options: Any) -> list[Job]:
        claimed = self.rows("claim", worker, n, **{"queue": self.queue} | options)
        return [
            Job(id, receipt, attempt, group)
            for id, receipt, _, attempt, _, _, _, group, _, _ in claimed
        ]

    def start_job(self, **options: Any) -> Job:
        """Pushes a job to an otherwise empty queue, and claims it."""
        self.push(**options)
        [job] = self.claim()
        return job

    def ack(self, *jobs: Job) -> None:
        """Acks jobs whose receipts must all hold."""
        self.call("ack_many", [job.receipt for job in jobs], if_stale="error")

    def state(self, id: int) -> str:
        return str(self.rows("result", id)[0][0])

    def count(self, *states: str) -> int:
        """How many jobs are in these states, over all queues."""
        return int(
            self.value("SELECT count(*) FROM queue_jobs WHERE state = ANY(%s)", list(states))
        )

    def begin(self) -> None:
        self.run("BEGIN")

    def begin_lingering(self) -> None:
        """Begins a transaction that takes a moment between settling its work and showing it.

        That is when PostgreSQL empties such a table. Races with a commit are then much likelier.
        """
        table = "CREATE TEMP TABLE IF NOT EXISTS linger (x text PRIMARY KEY) ON COMMIT DELETE ROWS"
        self.run(f"BEGIN; {table}; TABLE linger")

    def commit(self) -> None:
        self.run("COMMIT")

    def rollback(self) -> None:
        self.run("ROLLBACK")

    def in_background(self, work: Callable[..., T], *arguments: Any, **named: Any) -> Future[T]:
        """Runs `work` on this client's own thread."""
        return self._thread.submit(work, *arguments, **named)

    def terminate(self, other: "Client") -> None:
        """Ends another client's backend, and waits until it is gone."""
        self.run("SELECT pg_terminate_backend(%s)", other.pid)
        self.wait_for_exit(other)

    def wait_for_exit(self, other: "Client") -> None:
        alive = "SELECT FROM pg_stat_activity WHERE pid = %s"
        wait_until(lambda: not self.run(alive, other.pid), PATIENCE, message="a backend to exit")

    def finish(self) -> None:
        """Interrupts whatever runs in the background, so that the connection can be closed."""
        idle = self.in_background(lambda: None)
        while not wait([idle], timeout=0.02).done:
            self.connection.cancel()
        self._thread.shutdown()


def together(clients: Iterable[Client], work: Callable[[Client], T]) -> list[T]:
    """Has every client do `work` at the same time. Raises the first client's error, if any."""
    futures = [client.in_background(work, client) for client in clients]
    return [future.result() for future in futures]
