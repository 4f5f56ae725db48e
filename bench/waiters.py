"""Clients that wait for a job, driven through libpq itself so that Python adds little delay."""

import re
import select
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from psycopg import pq

from bench.fixture import CheckFailed, Database
from harness import Connection, wait_until


class Prepared:
    """A statement with at most one `:parameter`, sent without waiting for its answer."""

    def __init__(self, connection: Connection, name: str, text: str) -> None:
        self._libpq = connection.pgconn
        self._name = name.encode()
        numbered = re.sub(r"(?<!:):[a-z]+", "$1", text)
        _checked(self._libpq.prepare(self._name, numbered.encode()))

    def send(self, *parameters: bytes) -> None:
        self._libpq.send_query_prepared(self._name, parameters)

    def receive(self) -> pq.abc.PGresult:
        while self._libpq.is_busy():
            await_input(self._libpq)
        (result,) = iter(self._libpq.get_result, None)
        return _checked(result)

    def __call__(self, *parameters: bytes) -> pq.abc.PGresult:
        self.send(*parameters)
        return self.receive()


def await_input(libpq: pq.abc.PGconn) -> None:
    if not select.select([libpq.socket], [], [], 30)[0]:
        raise CheckFailed("a client heard nothing for 30 s")
    libpq.consume_input()


def _checked(result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise CheckFailed(result.error_message.decode())
    return result


@contextmanager
def idle_waiters(db: Database, count: int, queue: str, variant: str = "waiting") -> Iterator[None]:
    """Keeps `count` claims waiting on an empty queue, for a minute at most."""
    claim = db.sql.using(variant, queue_name=queue)["claim"].encode()
    with ExitStack() as stack:
        connections = [db.connect(application_name="waiter") for _ in range(count)]
        clients = [connection.pgconn for connection in connections]
        stack.callback(db.connection.execute, db.sql["end_waiters"])
        for client in clients:
            stack.callback(client.finish)
            client.send_query(claim)
        wait_until(lambda: db.row("waiters")[0] == count, message="the claims to wait")
        yield
        for client in clients:
            client.consume_input()
            if not client.is_busy():
                raise CheckFailed("a claim stopped waiting")
