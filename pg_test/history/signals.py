"""The rules of signals and awaits. `checkpoints.py` judges the values that they show."""

import math
from collections import defaultdict
from collections.abc import Iterator

from pg_test.history import claimable
from pg_test.history.job import Job
from pg_test.history.queues import QUEUES
from pg_test.history.record import (
    Acked,
    Awaited,
    Call,
    Checkpointed,
    Claimed,
    Deleted,
    Retried,
    Signalled,
)
from pg_test.history.replay import Replay
from pg_test.history.span import NEVER, Span


def _awaits(job: Job, status: str) -> Iterator[tuple[int, Call, Awaited]]:
    """Those with this answer, each with its place among the job's changes."""
    for place, (call, change) in enumerate(job.changes):
        if isinstance(change, Awaited) and change.status == status:
            yield place, call, change


def _setters(replay: Replay, job: Job, name: str) -> list[Call]:
    steps = [(call, it) for call, it in job.changes if isinstance(it, Checkpointed)]
    return [call for call, it in steps + replay.signals.get(job.id, []) if it.name == name]


def each_name_has_one_winner(replay: Replay) -> None:
    """One signal, or the deadline, or else the worker, which may set it again."""
    for id in replay.signals.keys() - replay.jobs.keys() - replay.history.rows.keys():
        replay.complain("signals", f"job {id} took a signal, and was never pushed", id)
    for job in replay.jobs.values():
        winners = defaultdict(list)
        for name in {it.name for _, it in job.changes if isinstance(it, Checkpointed)}:
            winners[name].append("its worker")
        for name in {it.name for _, _, it in _awaits(job, "timed_out")}:
            winners[name].append("the deadline")
        for _, signal in replay.signals.get(job.id, ()):
            winners[signal.name].append("a signal")
        for name, all_of_them in winners.items():
            if len(all_of_them) > 1:
                job.complain("signals", f"had '{name}' won by {' and by '.join(all_of_them)}")


def signals_are_taken_while_the_name_is_open(replay: Replay) -> None:
    for job in replay.jobs.values():
        for call, signal in replay.signals.get(job.id, ()):
            if any(map(call.follows, job.calls(Acked, Deleted))):
                job.complain("signals", f"had finished, yet took {signal}")
            for _, wait, it in _awaits(job, "suspended"):
                is_known = it.name == signal.name and call.follows(wait)
                if is_known and job.deadlines.get(it.name, NEVER).end < call.called:
                    job.complain("signals", f"was past its deadline, yet took {signal}")

    for call, signal in replay.refused_signals:
        refuser = replay.jobs.get(signal.job)
        if refuser and call.follows(refuser.push) and _is_open(replay, refuser, signal.name, call):
            refuser.complain("signals", f"had no reason to refuse {signal}")


def _is_open(replay: Replay, job: Job, name: str, call: Call) -> bool:
    return not (
        replay.may_have_finished(job, call.returned)
        or job.deadlines.get(name, NEVER).start < call.returned
        or any(map(call.may_have_seen, _setters(replay, job, name)))
    )


def the_first_await_fixes_the_deadline(replay: Replay) -> None:
    for job in replay.jobs.values():
        for _, call, it in _awaits(job, "timed_out"):
            if call.returned < job.deadlines.get(it.name, NEVER).start:
                job.complain("signals", f"timed out on '{it.name}' before its deadline")
        for _, call, it in _awaits(job, "suspended"):
            is_overdue = job.deadlines.get(it.name, NEVER).end < call.called
            if is_overdue and not _may_race_a_signal(replay, it, call):
                job.complain("signals", f"was suspended on '{it.name}' after its deadline")


def _may_race_a_signal(replay: Replay, wait: Awaited, call: Call) -> bool:
    return not replay.is_undisturbed(call) or any(
        isinstance(fact, Signalled) and (fact.job, fact.name) == (wait.job, wait.name)
        for other in replay.touches.get(wait.job, ())
        if other.called < call.returned and call.called < other.transaction.settled
        for fact in other.facts
    )


def suspended_jobs_wait(replay: Replay) -> None:
    for job in replay.jobs.values():
        for place, _, it in _awaits(job, "suspended"):
            for call, change in job.changes[place + 1 : place + 2]:
                if isinstance(change, Claimed | Retried) and _is_open(replay, job, it.name, call):
                    job.complain("signals", f"woke while it awaited '{it.name}': {change}")


def no_job_stays_suspended_on_a_set_name(replay: Replay) -> None:
    for job in replay.jobs.values():
        row = replay.history.rows.get(job.id)
        if row and row.awaiting and _setters(replay, job, row.awaiting):
            job.complain("signals", f"is still suspended on '{row.awaiting}', which is set")
        if QUEUES[job.pushed.queue].unhindered:
            for call, signal in replay.signals.get(job.id, ()):
                _wake_at_commit(replay, job, call, signal.name)


def _wake_at_commit(replay: Replay, job: Job, signal: Call, name: str) -> None:
    """A signal that finds the job suspended and unlocked makes it claimable with its own commit."""
    locks = claimable.locks(replay, job, but=signal)
    if (
        signal.transaction.prepared
        or not claimable.is_alone(replay, job, signal)
        or any(map(Span(signal.called, signal.returned).overlaps, locks))
    ):
        return
    for place, call, it in _awaits(job, "suspended"):
        if it.name == name and signal.follows(call):
            end = min((later.called for later, _ in job.changes[place + 1 :]), default=math.inf)
            awake = Span(signal.transaction.settled, min(end, job.first_expiry))
            if claim := claimable.missed_by(replay, job, [awake], locks):
                job.complain("signals", f"had its signal, yet this claim missed it: {claim}")
