"""The extension's functions, each with the facts that its answer adds to the history."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from pg_test.history.queues import QUEUES
from pg_test.history.record import (
    Acked,
    Cancelled,
    Claimed,
    Deleted,
    Exhausted,
    Extended,
    Failed,
    Missed,
    Pushed,
    Refused,
    Released,
    Retried,
)
from pg_test.history.session import Session, Undo

Operation = type[Cancelled] | type[Deleted] | type[Retried]

OPERATIONS: dict[Operation, str] = {
    Cancelled: "SELECT queue_cancel(%s)",
    Deleted: "SELECT queue_delete(%s)",
    Retried: "SELECT queue_retry(%s)",
}

PUSH_OPTIONS = """queue => %s, priority => %s, delay => %s, max_attempts => %s, reply_to => %s,
                  group_key => %s, depends_on => %s::bigint[]"""


def interval(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)


def push(session: Session, job: Pushed, payloads: list[Any], priority: int) -> None:
    """Pushes each payload with the options of `job`."""
    options = [job.queue, priority, interval(job.delay or None), job.max_attempts, job.reply_to]
    options += [job.group_key, job.depends_on]
    if len(payloads) == 1:
        query = f"SELECT queue_push(%s, {PUSH_OPTIONS}, dedupe_key => %s, on_duplicate => %s)"
        on_duplicate = QUEUES[job.queue].on_duplicate
        rows = session.call(query, Jsonb(payloads[0]), *options, job.dedupe_key, on_duplicate)
    else:
        query = f"SELECT queue_push_many(%s, {PUSH_OPTIONS})"
        rows = session.call(query, Jsonb(payloads), *options)
    session.learn(
        Pushed(id, job.queue, payload, *job[3:])
        for (id,), payload in zip(rows, payloads, strict=True)
    )


def claim(
    session: Session,
    worker: str,
    n: int,
    queues: list[str],
    lease: float | None = None,
    wait: float | None = None,
) -> list[Claimed]:
    rows = session.call(
        """SELECT id, receipt, payload, attempt, max_attempts, queue,
                  date_part('epoch', lease_until)
           FROM queue_claim(%s, %s, queue => %s, lease => %s, wait => %s, then_queues => %s)""",
        *(worker, n, queues[0], interval(lease), interval(wait), queues[1:] or None),
    )
    claims = [Claimed._make((*row, worker)) for row in rows]
    session.learn(claims)
    if len(rows) > n:
        session.history.errors.append(f"a claim of {n} jobs returned {len(rows)}")
    if len(rows) < n:
        session.learn(map(Exhausted, queues))
    return claims


def ack_many(session: Session, claims: Sequence[Claimed], if_stale: str = "ignore") -> None:
    """Acks all or none: a count in between does not say which receipts held, so it is undone."""
    try:
        query = "SELECT queue_ack_many(%s, if_stale => %s)"
        [(held,)] = session.call(query, [claim.receipt for claim in claims], if_stale)
    except psycopg.errors.ObjectNotInPrerequisiteState:
        if if_stale != "error":
            raise
        held = None
    if held == len(claims):
        _finish(session, [Acked(claim.job, claim.receipt) for claim in claims])
    elif held == 0:
        session.learn(Refused(claim.job, claim.receipt) for claim in claims)
    else:
        session.learn(Missed(claim.job) for claim in claims)
        raise Undo


def ack_each(session: Session, claims: Sequence[Claimed], result: int | None = None) -> None:
    rows = session.call(
        "SELECT queue_ack(receipt, %s::jsonb) FROM unnest(%s::text[]) AS receipt",
        None if result is None else Jsonb(result),
        [claim.receipt for claim in claims],
    )
    answers = list(zip(claims, rows, strict=True))
    session.learn(Refused(claim.job, claim.receipt) for claim, (held,) in answers if not held)
    _finish(session, [Acked(claim.job, claim.receipt, result) for claim, (ok,) in answers if ok])


def fail(session: Session, claim: Claimed, give_up: bool, retry_in: float | None) -> None:
    query = "SELECT queue_fail(%s, 'on purpose', retry_in => %s, outcome => %s)"
    outcome = "dead" if give_up else "retry"
    [(answer,)] = session.call(query, claim.receipt, interval(retry_in), outcome)
    _use(session, answer != "stale", Failed(claim.job, claim.receipt, give_up, retry_in, answer))


def extend(session: Session, claim: Claimed, lease: float) -> None:
    [(held,)] = session.call("SELECT queue_extend(%s, %s)", claim.receipt, interval(lease))
    queue = QUEUES[claim.queue]
    if not held and (queue.concurrency or queue.retuned):
        # The receipt may still hold, while a limit leaves no room to run the job again.
        session.learn([Missed(claim.job)])
    else:
        _use(session, held, Extended(claim.job, claim.receipt, lease))


def release(session: Session, claim: Claimed, delay: float) -> None:
    query = "SELECT queue_release(%s, %s)"
    [(held,)] = session.call(query, claim.receipt, interval(delay or None))
    _use(session, held, Released(claim.job, claim.receipt, delay))


def operate(session: Session, operation: Operation, job: int) -> None:
    [(changed,)] = session.call(OPERATIONS[operation], job)
    session.learn([operation(job) if changed else Missed(job)])


def _use(session: Session, held: bool, fact: Failed | Extended | Released) -> None:
    session.learn([fact if held else Refused(fact.job, fact.receipt)])


def _finish(session: Session, acks: list[Acked]) -> None:
    session.learn(acks)
    if acks:
        session.execute("INSERT INTO effect VALUES (%s::bigint[])", [ack.job for ack in acks])
