"""Makes each call on real pgmq and on queue_ext_pgmq, and compares what comes of it.

Only what docs/pgmq.md lists may differ: the ids, the clock, `total_messages` after a send that was
refused, and which messages come first after a delay or `set_vt`.
"""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from harness import Connection
from pg_test.pgmq.random_calls import FAR_OFF, LONG_AGO, QUEUES, Call, Handle

Rows = list[dict[str, Any]]
#: The rows, or the SQLSTATE.
Answer = Rows | str

TIMES = {
    "enqueued_at",
    "last_read_at",
    "vt",
    "archived_at",
    "created_at",
    "bound_at",
    "scrape_time",
}
#: These promise an order. pgmq returns the rows of the others as its plan happens to.
ORDERED = {"read_grouped_rr", "read_grouped_rr_with_poll", "list_notify_insert_throttles"}

THROTTLED = "SELECT queue_name FROM pgmq.notify_insert_throttle WHERE throttle_interval_ms > 0"


@dataclass
class Known:
    """What a rollback takes back."""

    #: By our id: a message's queue, and its id in pgmq.
    messages: dict[int, tuple[str, int]] = field(default_factory=dict)
    #: The queues in which a message may be due in another order than it was sent in.
    reordered: set[str] = field(default_factory=set)


class Twins:
    def __init__(self, theirs: Connection, ours: Connection) -> None:
        self.theirs, self.ours = self.both = theirs, ours
        self.known = Known()
        self.before_transaction: Known | None = None
        self.has_refused_a_send = False
        self.throttled: set[str] = set()
        #: How often each function gave each SQLSTATE, "rows" or "nothing".
        self.outcomes: Counter[tuple[str, str]] = Counter()
        for db in self.both:
            for name in ["jsonb", "timestamptz"]:
                db.adapters.register_loader(name, TextLoader)
            for queue in QUEUES:
                db.execute("SELECT pgmq.create(%s)", [queue])
                db.execute(sql.SQL("LISTEN {}").format(sql.Identifier(f"pgmq.q_{queue}.INSERT")))

    def begin(self) -> None:
        self.before_transaction = copy.deepcopy(self.known)
        for db in self.both:
            db.execute("BEGIN")

    def end(self, how: str) -> None:
        for db in self.both:
            db.execute(how.encode())
        if how == "ROLLBACK" and self.before_transaction:
            self.known = self.before_transaction
        self.before_transaction = None
        self.compare_notifications()

    def call(self, call: Call, by_name: bool) -> None:
        queue = str(call.get("queue_name")).lower()
        call = self.adapted(call, queue)
        if call.function.startswith("send"):
            self.throttled |= {name for (name,) in self.theirs.execute(THROTTLED)}
        theirs, ours = (self.answer(db, call, queue, by_name) for db in self.both)
        outcome = theirs if isinstance(theirs, str) else "rows" if theirs else "nothing"
        self.outcomes[call.function, outcome] += 1
        self.has_refused_a_send |= call.function.startswith("send") and theirs == "23502"
        self.compare(call, theirs, ours, queue, call.function in ORDERED)

        if call.function == "set_vt" or call.get("delay"):
            self.known.reordered |= {queue} if call.get("queue_name") else set(QUEUES)
        if call.function in ("purge_queue", "drop_queue") and not isinstance(theirs, str):
            self.known.reordered.discard(queue)
            self.known.messages = {k: it for k, it in self.known.messages.items() if it[0] != queue}
        if self.before_transaction is None:
            self.compare_notifications()

    def adapted(self, call: Call, queue: str) -> Call:
        """A read takes all where the order may differ, and no poll has to run out."""
        arguments = call.arguments
        if call.function in ("read", "read_with_poll", "pop") and queue in self.known.reordered:
            arguments = [it for it in arguments if it[0] != "qty"]
            arguments.insert(1 if call.function == "pop" else 2, ("qty", "integer", 1000))
        call = replace(call, arguments=arguments)
        if call.get("max_poll_seconds") == 1:
            once = [it for it in arguments if "poll" not in it[0]]
            at_once = Call(call.function.removesuffix("_with_poll"), once)
            with self.theirs.transaction(force_rollback=True):
                if self.answer(self.theirs, at_once, queue, True) == []:
                    return at_once
        return call

    def answer(self, db: Connection, call: Call, queue: str, by_name: bool) -> Answer:
        typed = [f"{name} => " * by_name + f"%s::{type}" for name, type, _ in call.arguments]
        values = [self.with_ids(value, db, queue) for _, _, value in call.arguments]
        return run(db, f"SELECT * FROM pgmq.{call.function}({', '.join(typed)})", values)

    def with_ids(self, value: object, db: Connection, queue: str) -> object:
        """Most are of this queue's latest messages. Ours also gets other queues' ids."""
        if isinstance(value, list):
            return [self.with_ids(it, db, queue) for it in value]
        if not isinstance(value, Handle):
            return value
        any_queue = value.number % 7 == 0
        ids = [k for k, it in self.known.messages.items() if any_queue or it[0] == queue][-12:]
        if not ids:
            return -1
        our_id = ids[value.number % len(ids)]
        its_queue, their_id = self.known.messages[our_id]
        return our_id if db is self.ours else their_id if its_queue == queue else -1

    def compare(
        self, what: object, theirs: Answer, ours: Answer, queue: str, in_order: bool
    ) -> None:
        if isinstance(theirs, str) or isinstance(ours, str):
            assert ours == theirs, (what, theirs, ours)
            return
        theirs, ours = ([self.plain(row) for row in rows] for rows in (theirs, ours))
        if not in_order:
            for rows in theirs, ours:
                rows.sort(
                    key=lambda row: (row.get("queue_name", ""), row.get("msg_id", 0), str(row))
                )
        assert len(ours) == len(theirs), (what, theirs, ours)
        for their_row, our_row in zip(theirs, ours, strict=True):
            if "msg_id" in their_row:
                message = their_row.get("queue_name", queue).lower(), their_row["msg_id"]
                assert self.known.messages.setdefault(our_row["msg_id"], message) == message, what
                our_row["msg_id"] = their_row["msg_id"]
            assert list(our_row.items()) == list(their_row.items()), (what, theirs, ours)

    def plain(self, row: dict[str, Any]) -> dict[str, Any]:
        """Times to the nearest ten minutes from now, unless they were given exactly."""
        plain = {}
        for name, value in row.items():
            if type(value) is int and name in ("send", "send_batch", "delete", "archive"):
                name = "msg_id"
            elif name in TIMES and value not in (None, "infinity", LONG_AGO, FAR_OFF):
                value = round(
                    (datetime.fromisoformat(value) - datetime.now(UTC)).total_seconds() / 600
                )
            elif name.endswith("_age_sec") or name == "last_notified_at":
                value = value is not None
            elif name == "total_messages" and self.has_refused_a_send:
                value = None
            plain[name] = value
        return plain

    def compare_tables(self) -> None:
        tables = [(f"{prefix}_{queue}", queue) for queue in QUEUES for prefix in "qa"]
        for table, queue in [*tables, ("meta", ""), ("notify_insert_throttle", "")]:
            theirs, ours = (run(db, f'TABLE pgmq."{table}"', []) for db in self.both)
            self.compare(table, theirs, ours, queue, False)

    def compare_notifications(self) -> None:
        """Those of a queue that has been throttled since the last time depend on the clock."""
        theirs, ours = (
            {(it.channel, it.payload) for it in db.notifies(timeout=0)} for db in self.both
        )
        ignored = {(f"pgmq.q_{name}.INSERT", "") for name in self.throttled}
        assert ours - ignored == theirs - ignored, (theirs, ours)
        self.outcomes["NOTIFY", "rows"] += len(theirs - ignored)
        self.throttled.clear()


def run(db: Connection, statement: str, values: list[object]) -> Answer:
    try:
        with db.transaction():
            return db.cursor(row_factory=dict_row).execute(statement.encode(), values).fetchall()
    except psycopg.Error as error:
        return str(error.sqlstate)
