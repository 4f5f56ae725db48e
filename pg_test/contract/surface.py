"""Everything public, with a valid way to use it, for tests that must leave nothing out."""

from typing import Any

from harness import Queue

VIEWS = ["jobs", "stats", "counters", "workers", "settings", "schedules", "subscriptions"]
VIEWS += ["groups", "grants", "summary", "history"]

# Valid values for exactly those arguments whose default is not NULL.
# None stands for a value that only exists at run time: see `Arguments`.
FUNCTIONS: dict[str, dict[str, Any]] = {
    "push": {"payload": "1", "queue": "default", "priority": 0, "on_duplicate": "keep"},
    "push_many": {"payloads": "[1]", "queue": "default", "priority": 0},
    "push_jobs": {"jobs": '{"payload": 1}'},
    "publish": {"topic": "a.b", "payload": "1"},
    "claim": {"worker": "w", "n": 1, "queue": "default"},
    "next": {"worker": "w", "n": 1, "queue": "default", "if_stale": "ignore"},
    "ack": {"receipt": None, "if_stale": "ignore"},
    "ack_many": {"receipts": None, "if_stale": "ignore"},
    "fail": {"receipt": None, "outcome": "retry"},
    "extend": {"receipt": None, "lease": "1 min"},
    "heartbeat": {"receipts": None},
    "checkpoint": {"receipt": None, "name": "step", "value": "1"},
    "checkpoints": {"id": None},
    "signal": {"id": None, "name": "go"},
    "await": {"receipt": None, "name": "approval"},
    "release": {"receipt": None},
    "expire_worker": {"worker": "w"},
    "result": {"id": None},
    "depth": {"queue": "default"},
    "configure": {"queue": "default"},
    "configure_group": {"queue": "default", "group_key": "g"},
    "pause": {"queue": "other"},
    "resume": {"queue": "other"},
    "retry": {"id": None},
    "cancel": {"id": None},
    "delete": {"id": None},
    "retry_many": {"ids": None},
    "cancel_many": {"ids": None},
    "delete_many": {"ids": None},
    "purge": {"queue": "default", "state": "all"},
    "schedule": {
        "name": "yearly",
        "cron": "@yearly",
        "payload": "1",
        "queue": "default",
        "timezone": "UTC",
        "priority": 0,
        "overlap": False,
    },
    "unschedule": {"name": "yearly"},
    "run_schedule": {"name": "yearly"},
    "subscribe": {"queue": "other", "pattern": "a.*"},
    "unsubscribe": {"queue": "other", "pattern": "a.*"},
    "maintain": {},
    "health": {},
    "find": {"filter": "{}", "n": 50},
    "grant": {"role": "pg_monitor", "rights": "work"},
    "grant_on": {"role": "pg_monitor", "rights": "work", "queues": "other*"},
    "rights": {},
    "revoke": {"role": "pg_monitor"},
}


class Arguments:
    """Valid arguments for any function; ids and receipts are those of one new running job."""

    def __init__(self, q: Queue) -> None:
        q.push(queue="held")
        self.job = q.take(queue="held")

    def of(self, function: str, /, **changes: object) -> dict[str, Any]:
        live = {"id": self.job.id, "receipt": self.job.receipt, "receipts": [self.job.receipt]}
        live["ids"] = f"{{{self.job.id}}}"
        valid = {name: live.get(name, value) for name, value in FUNCTIONS[function].items()}
        return valid | changes


def use_every_feature(q: Queue, text: str = "tour") -> None:
    """Use each feature once and check the outcome, with `text` in every name, key and error.

    It uses no operator, cast or function but the extension's, and leaves no job behind.
    """
    replies = f"{text} replies"
    q.configure(text, concurrency=9, worker_concurrency=9, rate_limit=999, buckets=2)
    q.configure(text, backoff="1 h", dedupe_for="1 h", reset=["buckets"])
    assert q.configure_group(text, text, rate_limit=999)["group_key"] == text
    assert "admin" in q.rights(text)
    first = q.push({text: text}, queue=text, group_key=text, dedupe_key=text, reply_to=replies)
    assert q.push({text: 2}, queue=text, dedupe_key=text, on_duplicate="replace") == first
    second, third = q.push_many(2, queue=text, group_key=text, parent_id=first)
    last = q.push(queue=text, depends_on=[second, third])
    assert q.depth(text) == 1

    def take(expected: int) -> Any:
        (job,) = q.claim(9, text, queue=replies + "?", then_queues=[text], wait="10 s")
        assert (job.id, job.queue) == (expected, text)
        return job.receipt

    assert q.release(take(first))
    assert q.extend(take(first), "1 min")
    assert q.expire_worker(text) == 1
    assert q.fail(take(first), text) == "retry"
    assert q.outcome(first) == ("scheduled", None, text)
    assert q.retry(first)
    assert q.ack(take(first), "[1]")
    assert q.ack_many([take(second)]) == 1
    assert q.fail(take(third), text, outcome="dead") == "dead"
    assert q.delete(third)
    assert q.states(first, second, third, last) == ["done", "gone", "gone", "cancelled"]
    reply = q.take(queue=replies)
    assert (reply.payload["queue"], reply.payload["payload"]) == (text, {text: 2})
    assert q.cancel(reply.id)

    topic = "".join(filter(str.isalnum, text))
    assert q.subscribe(text, f"{topic}.#")
    options = {"timeout": "1 h", "expires_in": "1 h", "dedupe_key": text + "!", "priority": -1}
    options |= {"depends_on": [last], "depends_until": "finished"}
    event = q.publish(f"{topic}.x", headers={text: 1}, options=options)[text]
    job = q.take(queue=text)
    assert (job.id, q.await_heartbeat(job), q.checkpoint(job, text)) == (event, ["held"], True)
    assert q.wait_for(job, text + "?", "1 h") == ("suspended", None)
    assert q.signal(event, text + "?", text)
    (job,) = q.next(queue=text)
    assert job.headers == {text: 1, "topic": f"{topic}.x"}
    assert job.checkpoints == q.checkpoints(event) == {text: True, text + "?": text}
    assert q.signal(event, text + "!")
    assert q.push_jobs({"queue": text, "dedupe_key": text + "!"}) == [(event, False)]
    assert q.delete(event)

    q.pause(text)
    q.resume(text)
    assert q.schedule(text, "30 2 29 2 *", "1", text, "Europe/Berlin") is not None
    q.maintain()
    assert q.call("health").fetchall()
    views = {view: q.view(view) for view in VIEWS}
    assert [row.name for row in views["schedules"]] == [text]
    assert {row.queue for row in views["jobs"]} == {text, replies}
    assert [row.queue for row in views["subscriptions"]] == [text]
    assert [(row.group_key, row.rate_limit) for row in views["groups"]] == [(text, 999)]
    assert {row.queue for row in views["summary"]} == {text, replies}
    ran = q.run_schedule(text)
    assert q.find(queue=text, state="ready", text="1") == [ran]
    assert q.delete(ran)
    assert q.unschedule(text)
    assert q.unsubscribe(text, f"{topic}.#")
    assert (q.purge(text, "all"), q.purge(replies, "cancelled")) == (2, 1)
