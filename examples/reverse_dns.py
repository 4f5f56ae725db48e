"""Reverse DNS through a queue that is also the cache: many callers, one look-up.

    python reverse_dns.py resolve          # start as many as you like
    python reverse_dns.py ask 127.0.0.1

A batch is claimed, worked and acked in one transaction. If a resolver dies, the rollback makes
its jobs ready at once, with no lease to wait for.
"""

import os
import socket
import sys
import time
from collections.abc import Callable

import psycopg
from psycopg.types.json import Jsonb

LookUp = Callable[[str], str | None]

CLAIM = """
    SELECT receipt, payload
    FROM queue_claim(%s, greatest(10, queue_depth(queue => 'dns') / 10),
                     queue => 'dns', wait => '1 second')
"""


def configure(db: psycopg.Connection) -> None:
    """An answer stands for its address for 900 seconds."""
    db.execute(
        "SELECT queue_configure(queue => 'dns', max_attempts => 3,"
        " dedupe_for => '900 seconds', keep_results => '900 seconds')"
    )


def ask(db: psycopg.Connection, address: str) -> str | None:
    """The address's host name, or None if it has none. `db` must be in autocommit mode."""
    # Two statements: a resolver sees the job only once the push has committed.
    [(job,)] = db.execute(
        "SELECT queue_push(%s, queue => 'dns', dedupe_key => %s)", [Jsonb(address), address]
    )
    # Many short waits: behind a pooler, callers in one long wait each could hold every
    # connection, and leave none for the resolvers that they are waiting for.
    deadline = time.monotonic() + 30
    while True:
        [(state, result, error)] = db.execute(
            "SELECT * FROM queue_result(%s, wait => '100 ms')", [job]
        )
        if state not in ("scheduled", "ready", "running") or time.monotonic() > deadline:
            break
    if state != "done":
        raise LookupError(f"no answer for {address}: the job is {state}, last error: {error}")
    host: str | None = result["host"]
    return host


def resolve_batch(db: psycopg.Connection, worker: str, look_up: LookUp) -> int:
    """Work one batch, and return its size."""
    with db.transaction():
        jobs = db.execute(CLAIM, [worker]).fetchall()
        for receipt, address in jobs:
            try:
                # A savepoint: without it, one bad job would undo the batch and its own attempt,
                # and come back for ever.
                with db.transaction():
                    answer = Jsonb({"host": look_up(address)})
                    db.execute("SELECT queue_ack(%s, %s)", [receipt, answer])
            except Exception as error:
                db.execute("SELECT queue_fail(%s, %s)", [receipt, ascii(error)])
    return len(jobs)


def system_look_up(address: str) -> str | None:
    try:
        return socket.getnameinfo((address, 0), socket.NI_NAMEREQD)[0]
    except socket.gaierror as error:
        if error.errno == socket.EAI_NONAME:
            return None  # "No name" is an answer too, and worth caching.
        raise


if __name__ == "__main__":
    # No prepared statements: behind a pooler, each transaction may get another session.
    with psycopg.connect(autocommit=True, prepare_threshold=None) as connection:
        match sys.argv[1:]:
            case ["ask", wanted]:
                print(ask(connection, wanted))
            case ["resolve"]:
                configure(connection)
                while True:
                    resolve_batch(connection, f"resolver-{os.getpid()}", system_look_up)
            case _:
                sys.exit(__doc__)
