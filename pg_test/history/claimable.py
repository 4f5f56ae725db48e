"""The rule that a ready job can be claimed, and who may have had a job locked when."""

import math
from bisect import bisect_right
from collections.abc import Iterable

from pg_test.history.job import Job
from pg_test.history.record import Awaited, Call
from pg_test.history.replay import Replay
from pg_test.history.span import Span


def ready_jobs_are_claimable(replay: Replay) -> None:
    """No claim comes back short while a job of its queue is due and nobody can have it locked."""
    for job in replay.jobs.values():
        if claim := missed_by(replay, job, job.waits, locks(replay, job)):
            job.complain("hidden", f"was ready, yet this claim missed it: {claim}")


def missed_by(replay: Replay, job: Job, waits: Iterable[Span], held: list[Span]) -> Call | None:
    """A claim that came back short in one of the job's waits, at a time when it was not `held`."""
    claims = replay.short_claims.get(job.pushed.queue, [])
    for free in (free for wait in waits for free in wait.without(held)):
        first = bisect_right(claims, free.start, key=lambda claim: claim.view)
        for claim in claims[first : first + 1]:
            if claim.returned < free.end and is_alone(replay, job, claim):
                return claim
    return None


def locks(replay: Replay, job: Job, but: Call | None = None) -> list[Span]:
    """When calls that did not change the job, or work that was left over, may have held it."""
    # What a prepared transaction had locked may have to wait for the next sweep.
    spans = [
        Span(call.called, math.inf if call.transaction.prepared else call.transaction.settled)
        for call in replay.touches.get(job.id, ())
        if call is not but
    ]
    # Any later commit may lock the job to settle one of these.
    unsettled = [call for call, _ in replay.signals.get(job.id, ())]
    unsettled += [call for call in job.calls(Awaited) if call.transaction.prepared]
    return spans + [Span(call.called, math.inf) for call in unsettled if call is not but]


def is_alone(replay: Replay, job: Job, call: Call) -> bool:
    """Whether no call that does not name the job can have had it locked meanwhile."""
    # `queue_expire_worker` keeps a job that it waited for locked, even if that had changed.
    return replay.is_undisturbed(call) and not any(
        expiry.called < call.returned and call.view < expiry.transaction.settled
        for hold in job.holds
        if hold.call.returned < call.returned
        for expiry in replay.worker_expiries[hold.claim.worker]
    )
