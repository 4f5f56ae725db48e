"""The functions that add jobs, each with the facts that its answer adds to the history."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from harness.client import as_json
from pg_test.history.calls import interval
from pg_test.history.queues import QUEUES
from pg_test.history.record import Published, Pushed, Subscribed
from pg_test.history.session import Session


def push(session: Session, job: Pushed, payloads: list[Any]) -> None:
    """Pushes each payload with the options of `job`, which has only those of `queue_push`."""
    with session.call() as q:
        if len(payloads) == 1:
            ids = [q.push(payloads[0], queue=job.queue, **_arguments(job), **_dedupe(job))]
        else:
            ids = q.push_many(payloads, queue=job.queue, **_arguments(job))
    session.learn(
        job._replace(job=id, payload=payload) for id, payload in zip(ids, payloads, strict=True)
    )


def push_jobs(session: Session, jobs: Sequence[Pushed], by_the_clock: bool) -> None:
    with session.call() as q:
        objects = [
            {"payload": job.payload, "queue": job.queue, "headers": job.headers}
            | _keys(job, by_the_clock)
            | _dedupe(job)
            for job in jobs
        ]
        rows = q.push_jobs(*objects)
    session.learn(
        job._replace(job=id, added=added) for job, (id, added) in zip(jobs, rows, strict=True)
    )


def publish(session: Session, topic: str, job: Pushed, by_the_clock: bool) -> None:
    """The queue of `job` is not used."""
    headers = None if job.headers is None else as_json(job.headers)
    with session.call() as q:
        options = _keys(job, by_the_clock) | {"dedupe_key": job.dedupe_key}
        rows = q.call("publish", topic, as_json(job.payload), headers, as_json(options)).fetchall()
    job = job._replace(headers=(job.headers or {}) | {"topic": topic})
    session.learn([Published(topic, [row.queue for row in rows])])
    session.learn(job._replace(job=row.id, queue=row.queue) for row in rows)


def subscribe(session: Session, queue: str, pattern: str, subscribed: bool) -> None:
    with session.call() as q:
        changed = (q.subscribe if subscribed else q.unsubscribe)(queue, pattern)
    session.learn([Subscribed(queue, pattern, subscribed, changed)])


def _arguments(job: Pushed) -> dict[str, Any]:
    return {
        "priority": job.priority,
        "delay": interval(job.delay or None),
        "max_attempts": job.max_attempts,
        "reply_to": job.reply_to,
        "group_key": job.group_key,
        "depends_on": job.depends_on,
    }


def _dedupe(job: Pushed) -> dict[str, Any]:
    return {"dedupe_key": job.dedupe_key, "on_duplicate": QUEUES[job.queue].on_duplicate}


def _keys(job: Pushed, by_the_clock: bool) -> dict[str, Any]:
    """Use it inside the timed call, so that `expires_at` means the same as `expires_in`."""
    keys = _arguments(job) | {
        "timeout": interval(job.timeout),
        "depends_until": "finished" if job.tolerant else None,
    }
    if by_the_clock and job.expires_in is not None:
        return keys | {"expires_at": datetime.now(UTC) + timedelta(seconds=job.expires_in)}
    return keys | {"expires_in": interval(job.expires_in)}
