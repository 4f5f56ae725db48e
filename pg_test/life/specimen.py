"""A database with a little of everything, to be copied in some way and then compared."""

from dataclasses import dataclass
from typing import Any

import psycopg
import pytest

from harness import Connection
from pg_test.life.helpers import claim, state, value, work

#: Roles that every server has, so that a dump needs no globals.
RIGHTS = {"pg_read_server_files": "push", "pg_signal_backend": "watch"}

STATES = {"scheduled", "blocked", "ready", "running", "done", "dead", "cancelled"}

CONTENTS = {
    "jobs": "SELECT to_jsonb(j)::text FROM queue_jobs j ORDER BY id",
    "settings": "SELECT * FROM queue_settings ORDER BY queue",
    "schedules": "SELECT * FROM queue_schedules ORDER BY name",
    "workers": "SELECT * FROM queue_workers ORDER BY worker, queue",
    "rights": """
        SELECT role, proname FROM pg_proc, unnest(%(roles)s::name[]) role
        WHERE proname LIKE 'queue\\_%%' AND has_function_privilege(role, oid, 'EXECUTE')
        UNION ALL
        SELECT role, relname FROM pg_class, unnest(%(roles)s::name[]) role
        WHERE relname LIKE 'queue\\_%%' AND has_table_privilege(role, oid, 'SELECT')
        ORDER BY 1, 2""",
}


def contents(db: Connection) -> dict[str, list[tuple[Any, ...]]]:
    roles = {"roles": list(RIGHTS)}
    return {name: db.execute(query, roles).fetchall() for name, query in CONTENTS.items()}


@dataclass
class Specimen:
    contents: dict[str, list[tuple[Any, ...]]]
    receipts: dict[str, str]
    ids: dict[str, int]

    def check(self, db: Connection) -> None:
        """The copy in `db` shows the same, and what no view shows has come along too."""
        assert contents(db) == self.contents
        assert value(db, "SELECT queue_push('0', 'new')") > self.ids["last"]
        assert work(db, n=10) == ["urgent", "ready"]

        for queue, following in [("grouped", 2), ("limited", 2), ("flow", "dependent")]:
            assert claim(db, queue) == []
            assert value(db, "SELECT queue_ack(%s)", self.receipts[queue])
            assert work(db, queue, n=10) == [following]
        assert claim(db, "metered") == claim(db, "paused") == []
        assert work(db, "sharded", n=10) != []

        assert value(db, "SELECT queue_push('0', 'cached', dedupe_key => 'k')") == self.ids["done"]
        assert state(db, self.ids["behind dead"]) == "blocked"
        assert value(db, "SELECT queue_retry(%s)", self.ids["dead"])
        assert work(db, "doomed", n=10) == ["dead"]
        assert work(db, "doomed", n=10) == ["behind dead"]
        assert sorted(reply["state"] for reply in work(db, "replies", n=10)) == ["dead", "done"]

        with db.transaction():
            db.execute("SET LOCAL ROLE pg_read_server_files")
            db.execute("SELECT queue_push('0', 'new')")
            with pytest.raises(psycopg.errors.InsufficientPrivilege), db.transaction():
                claim(db, "new")


def fill(db: Connection) -> Specimen:
    """Nothing in it changes by itself, so a copy can be compared with it at any later time."""

    def push(arguments: str, *params: object) -> int:
        return int(value(db, f"SELECT queue_push({arguments})", *params))

    for statement in [
        "queue_configure('cached', dedupe_for => '1 year', keep_results => '2 years')",
        "queue_configure('limited', concurrency => 1, worker_concurrency => 1)",
        "queue_configure('metered', rate_limit => 1, rate_period => '1 year')",
        "queue_configure('sharded', buckets => 4, lease => '7 min', max_attempts => 3)",
        "queue_pause('paused')",
        "queue_schedule('leap day', '0 0 29 2 *', '[1.10]', 'ticks', 'Europe/Berlin', 3, true)",
    ]:
        db.execute(f"SELECT {statement}")
    for role, rights in RIGHTS.items():
        db.execute("SELECT queue_grant(%s, %s)", [role, rights])

    push("'\"ready\"', parent_id => %s", push("'\"urgent\"', priority => -5"))
    push("""'{"später": [1.10, 123456789012345678901234567890]}', delay => '1 year'""")
    push("to_jsonb(repeat(md5('toast'), 100000)), 'big'")
    db.execute("SELECT queue_cancel(%s)", [push("'0'")])
    for queue in ["limited", "metered", "sharded", "paused"]:
        db.execute("SELECT queue_push_many('[1, 2]', %s)", [queue])
    db.execute("SELECT queue_push_many('[1, 2]', 'grouped', group_key => 'g')")
    push("'\"dependent\"', 'flow', depends_on => ARRAY[%s]", push("'1', 'flow'"))
    receipts = {q: claim(db, q)[0].receipt for q in ["grouped", "limited", "metered", "flow"]}

    ids = {"done": push("'0', 'cached', dedupe_key => 'k'")}
    db.execute("SELECT queue_ack(%s, '\"result\"')", [claim(db, "cached")[0].receipt])
    ids["dead"] = push("'\"dead\"', 'doomed', reply_to => 'replies'")
    ids["behind dead"] = push("'\"behind dead\"', 'doomed', depends_on => ARRAY[%s]", ids["dead"])
    db.execute("SELECT queue_fail(%s, 'why', outcome => 'dead')", [claim(db, "doomed")[0].receipt])
    # The highest id belongs to a job that is gone: only the sequence remembers it.
    ids["last"] = push("'0', 'gone'")
    work(db, "gone")

    assert set(value(db, "SELECT array_agg(state) FROM queue_jobs")) == STATES
    return Specimen(contents(db), receipts, ids)
