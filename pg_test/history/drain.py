"""Works off the jobs that a run has left, and completes its history from the database."""

import time

from pg_test.history import calls
from pg_test.history.queues import QUEUES, TOLERANT
from pg_test.history.record import Claimed, History, Paused, Retried, Row
from pg_test.history.role import unique
from pg_test.history.session import Session

UNFINISHED = "SELECT FROM queue_jobs WHERE state NOT IN ('done', 'dead', 'cancelled') LIMIT 1"

#: A tolerant job has to go on without this help.
STOPPED_DEPENDENCIES = f"""
    SELECT id FROM queue_jobs
    WHERE state IN ('dead', 'cancelled') AND id IN (
        SELECT unnest(depends_on) FROM queue_jobs
        WHERE state = 'blocked' AND headers -> '{TOLERANT}' IS NULL)
"""

SUSPENDED_FOR_EVER = """
    SELECT id, awaiting FROM queue_jobs WHERE awaiting IS NOT NULL AND awaiting_until IS NULL
"""

#: No function shows these.
ORPHANS = "SELECT job FROM queue_ext.checkpoint EXCEPT SELECT id FROM queue_ext.job"


def drain(session: Session, patience: float) -> None:
    """Gives up after `patience` seconds without one claim."""
    session.transaction(lambda: _resume(session))
    progress = time.monotonic()
    while time.monotonic() - progress < patience and any(
        map(session.execute, [UNFINISHED, ORPHANS])
    ):
        if _drain_once(session):
            progress = time.monotonic()
        else:
            time.sleep(0.02)
    _complete(session.history, session)


def _resume(session: Session) -> None:
    for queue in QUEUES.values():
        with session.call() as q:
            q.resume(queue.name)
        session.learn([Paused(queue.name, False)])
        for key in (limits.key for limits in queue.group_limits if limits.key):
            with session.call() as q:
                q.configure_group(queue.name, key, paused=False)
            session.learn([Paused(queue.name, False, key)])


def _drain_once(session: Session) -> bool:
    """Claims and acks once from every queue. If that finds nothing, does what an operator would."""

    def work() -> None:
        for queue in QUEUES:
            if claims := calls.claim(session, "drain", 1000, [queue], lease=60, done=[]):
                _ack(session, claims)
                found.append(queue)

    def operate() -> None:
        for (job,) in session.execute(STOPPED_DEPENDENCIES):
            calls.operate(session, Retried, job)
        for job, name in session.execute(SUSPENDED_FOR_EVER):
            calls.signal(session, job, name, next(unique))
        if not session.site.cluster.preload:
            with session.call() as q:
                q.maintain()

    found: list[str] = []
    session.transaction(work)
    if not found:
        session.transaction(operate)
    return bool(found)


def _ack(session: Session, claims: list[Claimed]) -> None:
    """In a batch, one attempt that has timed out would undo the acks of all."""
    tight = [claim for claim in claims if claim.lease_until < time.time() + 30]
    if tight:
        calls.ack_each(session, tight)
    if rest := [claim for claim in claims if claim not in tight]:
        calls.ack_many(session, rest)


def _complete(history: History, session: Session) -> None:
    witnessed = {id for (id,) in session.execute("SELECT transaction FROM witness")}
    for transaction in history.transactions:
        transaction.committed = transaction.id in witnessed
    for (jobs,) in session.execute("SELECT jobs FROM effect"):
        history.effects.update(jobs)
    for id, *row in session.execute("SELECT id, queue, state, result, awaiting FROM queue_jobs"):
        history.rows[id] = Row(*row)
    history.ended = time.time()
    for (id,) in session.execute(ORPHANS):
        history.errors.append(f"job {id} is gone, and its checkpoints are still stored")
