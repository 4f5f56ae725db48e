"""A webhook sender where one slow or failing tenant holds up no other.

    python webhooks.py work                # start several
    python webhooks.py send TENANT URL JSON

The tenant is the job's `group_key`, so it has one delivery in flight or backing off, however many
it has queued: a slow tenant occupies one sender and a failing one none. Run more senders than you
expect slow tenants. They call whatever URL is pushed, so vet URLs where tenants register them.
"""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import psycopg
from psycopg.types.json import Jsonb

from worker import Job, PermanentError, Worker

CLIENTS = {"http": HTTPConnection, "https": HTTPSConnection}


def send(db: psycopg.Connection, tenant: str, url: str, event: object) -> None:
    """Call it in the transaction that makes the event true: both commit, or neither."""
    db.execute(
        "SELECT queue_push(%s, queue => 'webhooks', group_key => %s, max_attempts => 12)",
        [Jsonb({"url": url, "event": event}), tenant],
    )


def deliver(job: Job) -> None:
    url = urlsplit(job.payload["url"])
    if url.scheme not in CLIENTS:
        raise PermanentError(f"not an HTTP URL: {url.geturl()}")
    # The id is the same on every attempt, so the receiver can drop a repeat.
    headers = {"Content-Type": "application/json", "Idempotency-Key": str(job.id)}
    target = url._replace(scheme="", netloc="", fragment="").geturl()
    with closing(CLIENTS[url.scheme](url.netloc, timeout=30)) as http:
        http.request("POST", target, json.dumps(job.payload["event"]), headers)
        status = http.getresponse().status
    if status >= 500 or status in (408, 429):
        raise ConnectionError(f"HTTP {status}")
    if status >= 300:
        raise PermanentError(f"HTTP {status}")


def connect() -> psycopg.Connection:
    # No prepared statements: behind a pooler, each transaction may get another session.
    return psycopg.connect(prepare_threshold=None)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work"]:
            # One job a claim: in a batch, other tenants' jobs would wait behind a slow one.
            Worker("webhooks", deliver, batch=1).run()
        case ["send", sender, endpoint, body]:
            with connect() as connection:
                send(connection, sender, endpoint, json.loads(body))
        case _:
            sys.exit(__doc__)
