"""The shop's customers and workers, as threads. The work is only a pause, and some of it fails."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import psycopg
from psycopg.types.json import Jsonb

from harness import Connection


@dataclass(frozen=True)
class Trade:
    queue: str
    worker: str
    workers: int
    seconds: float
    #: Each with the share of the attempts that it ends.
    errors: dict[str, float]


TRADES = [
    Trade("mail", "mailer", 3, 0.3, {"451 try again later": 0.05}),
    Trade("thumbnails", "resizer", 5, 1.1, {"cannot decode the image: unexpected end": 0.01}),
    Trade("webhooks", "sender", 3, 0.45, {"503 Service Unavailable": 0.06, "timed out": 0.02}),
    Trade("reports", "reporter", 1, 6, {}),
]


def order(db: Connection, closing: threading.Event) -> None:
    number = random.randrange(10_000, 99_999)
    mail = {"template": "receipt", "to": f"customer{number % 900}@example.com", "order": number}
    jobs: list[dict[str, object]] = [{"queue": "mail", "payload": mail}]
    if random.random() < 0.4:
        image = {"image": f"uploads/{number}.jpg", "widths": [160, 640]}
        jobs.append({"queue": "thumbnails", "payload": image, "timeout": "1 min"})
    db.execute("SELECT queue_push_jobs(%s)", [Jsonb(jobs)])
    if random.random() < 0.6:
        tenant = {"group_key": f"tenant-{min(int(random.paretovariate(0.9)), 9)}"}
        event = Jsonb({"event": "shipped", "order": number})
        expiring = Jsonb(tenant | {"expires_in": "4 min"})
        db.execute("SELECT queue_publish('order.shipped', %s, NULL, %s)", [event, expiring])
    closing.wait(random.expovariate(8))


def work(trade: Trade, number: int, db: Connection, closing: threading.Event) -> None:
    claim = "SELECT receipt FROM queue_next(%s, 1, %s, wait => '1 s')"
    for (receipt,) in db.execute(claim, [f"{trade.worker}-{number}", trade.queue]).fetchall():
        closing.wait(trade.seconds * random.uniform(0.2, 1.8))
        errors = [error for error, share in trade.errors.items() if random.random() < share]
        if errors:
            db.execute("SELECT queue_fail(%s, %s)", [receipt, errors[0]])
        else:
            db.execute("SELECT queue_ack(%s)", [receipt])


def refund(db: Connection, _: threading.Event) -> None:
    """A workflow. To let it go on, send its job the signal `approval`."""
    claim = "SELECT receipt FROM queue_next('accountant-1', 1, 'refunds', wait => '1 s')"
    for (receipt,) in db.execute(claim).fetchall():
        db.execute("""SELECT queue_checkpoint(%s, 'checked', '{"paid": true}')""", [receipt])
        approval = "SELECT status FROM queue_await(%s, 'approval', '3 days')"
        if db.execute(approval, [receipt]).fetchall() != [("suspended",)]:
            db.execute("""SELECT queue_ack(%s, '{"refunded": true}')""", [receipt])


@contextmanager
def open_shop(dsn: str) -> Iterator[None]:
    closing = threading.Event()

    def repeat(step: Callable[[Connection, threading.Event], None]) -> None:
        with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as db:
            while not closing.is_set():
                step(db, closing)

    workers = [partial(work, it, number + 1) for it in TRADES for number in range(it.workers)]
    threads = [threading.Thread(target=repeat, args=[step]) for step in [order, refund, *workers]]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        closing.set()
        for thread in threads:
            thread.join()
