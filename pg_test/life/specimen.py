"""A database with a little of everything, to be copied in some way and then compared."""

from dataclasses import dataclass
from hashlib import md5
from typing import Any

import psycopg
import pytest

from harness import Queue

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


def contents(q: Queue) -> dict[str, list[tuple[Any, ...]]]:
    roles = {"roles": list(RIGHTS)}
    return {name: q.db.execute(query, roles).fetchall() for name, query in CONTENTS.items()}


@dataclass
class Specimen:
    contents: dict[str, list[tuple[Any, ...]]]
    receipts: dict[str, str]
    ids: dict[str, int]

    def check(self, q: Queue) -> None:
        """The copy behind `q` shows the same, and what no view shows has come along too."""
        assert contents(q) == self.contents
        assert q.push(queue="new") > self.ids["last"]
        assert q.work(10) == ["urgent", "ready"]

        for queue, following in [("grouped", 2), ("limited", 2), ("flow", "dependent")]:
            assert q.claim(queue=queue) == []
            assert q.ack(self.receipts[queue])
            assert q.work(10, queue=queue) == [following]
        assert q.claim(queue="metered") == q.claim(queue="paused") == []
        assert q.work(10, queue="sharded") != []

        assert q.push(queue="cached", dedupe_key="k") == self.ids["done"]
        assert q.state(self.ids["behind dead"]) == "blocked"
        assert q.retry(self.ids["dead"])
        assert q.work(10, queue="doomed") == ["dead"]
        assert q.work(10, queue="doomed") == ["behind dead"]
        assert sorted(reply["state"] for reply in q.work(10, queue="replies")) == ["dead", "done"]

        with q.db.transaction():
            q.run("SET LOCAL ROLE pg_read_server_files")
            q.push(queue="new")
            with pytest.raises(psycopg.errors.InsufficientPrivilege), q.db.transaction():
                q.claim(queue="new")


def fill(q: Queue) -> Specimen:
    """Nothing in it changes by itself, so a copy can be compared with it at any later time."""

    def hold(queue: str) -> str:
        return q.take(queue=queue, lease="1 h").receipt

    q.configure("cached", dedupe_for="1 year", keep_results="2 years")
    q.configure("limited", concurrency=1, worker_concurrency=1)
    q.configure("metered", rate_limit=1, rate_period="1 year")
    q.configure("sharded", buckets=4, lease="7 min", max_attempts=3)
    q.pause("paused")
    q.schedule("leap day", "0 0 29 2 *", "[1.10]", "ticks", "Europe/Berlin", 3, True)
    for role, rights in RIGHTS.items():
        q.grant(role, rights)

    q.push("ready", parent_id=q.push("urgent", priority=-5))
    # As text, since Python would drop the zero.
    q.call("push", '{"später": [1.10, 123456789012345678901234567890]}', delay="1 year")
    q.push(md5(b"toast").hexdigest() * 100_000, queue="big")
    q.cancel(q.push())
    for queue in ["limited", "metered", "sharded", "paused"]:
        q.push_many([1, 2], queue=queue)
    q.push_many([1, 2], queue="grouped", group_key="g")
    q.push("dependent", queue="flow", depends_on=[q.push(queue="flow")])
    receipts = {queue: hold(queue) for queue in ["grouped", "limited", "metered", "flow"]}

    ids = {"done": q.push(queue="cached", dedupe_key="k")}
    q.ack(hold("cached"), '"result"')
    ids["dead"] = q.push("dead", queue="doomed", reply_to="replies")
    ids["behind dead"] = q.push("behind dead", queue="doomed", depends_on=[ids["dead"]])
    q.fail(hold("doomed"), "why", outcome="dead")
    # The highest id belongs to a job that is gone: only the sequence remembers it.
    ids["last"] = q.push(queue="gone")
    q.work(queue="gone")

    assert {job.state for job in q.view("jobs")} == STATES
    return Specimen(contents(q), receipts, ids)
