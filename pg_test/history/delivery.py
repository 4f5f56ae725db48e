"""The rules of delivery: nothing is lost, invented, hidden or done twice."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict

from pg_test.history.job import Job, Span
from pg_test.history.queues import QUEUES, REPLIES
from pg_test.history.record import Acked, Call, Cancelled, Claimed, Deleted, Row
from pg_test.history.replay import Replay

#: What must have happened to a job before `queue_result` may say so.
CAUSES: dict[str, list[type]] = {"done": [Acked], "gone": [Acked, Deleted]}


def answers_are_true(replay: Replay) -> None:
    for error in replay.history.errors:
        replay.complain("errors", error)
    for transaction in replay.history.transactions:
        if transaction.told not in (None, transaction.committed):
            replay.complain("commits", f"the client was told the opposite: {transaction}")
    for call, seen in replay.sightings:
        job = replay.jobs.get(seen.job)
        causes = CAUSES.get(seen.state)
        if (
            not job
            or not causes
            or not call.surely_saw(job.push)
            or QUEUES[job.pushed.queue].purged
        ):
            continue
        if not any(call.may_have_seen(cause) for cause in job.calls(*causes)):
            job.complain("lost", f"was reported as {seen.state} before it was")


def nothing_is_lost(replay: Replay) -> None:
    """After the drain each job is where its story ends, and none is unfinished."""
    rows = replay.history.rows
    for id in rows.keys() - replay.jobs.keys():
        rule = "stranded" if rows[id].queue == REPLIES.name else "phantoms"
        replay.complain(rule, f"no committed call explains job {id}: {rows[id]}", id)

    vanished = 0
    for job in replay.jobs.values():
        row = rows.get(job.id)
        if row:
            _compare(replay, job, row)
        elif job.state == "done":
            if _result(job) is not None:
                job.complain("lost", "is gone with its result")
        elif job.state != "deleted":
            if QUEUES[job.pushed.queue].purged:
                vanished += 1
            else:
                job.complain("lost", f"is gone, and was last {job.state}")
    purged = sum(purge.jobs for purge in replay.purges)
    if vanished != purged:
        replay.complain("lost", f"purges removed {purged} jobs, but {vanished} are gone")


def _compare(replay: Replay, job: Job, row: Row) -> None:
    if row.state not in ("done", "dead", "cancelled") and job.state in ("waiting", "running"):
        job.complain("stranded", f"is {row.state} in {row.queue}, and no claim gets it")
    elif row.state == "cancelled" and job.state == "waiting" and job.pushed.depends_on:
        if not any(_was_stopped(replay, id) for id in job.pushed.depends_on):
            job.complain("dependencies", "is cancelled, though none of its dependencies was")
    elif (row.state, row.result) != (job.state, _result(job)):
        job.complain("states", f"is {row}, but was last {job.state}")


def _result(job: Job) -> int | None:
    return next((change.result for _, change in job.changes if isinstance(change, Acked)), None)


def _was_stopped(replay: Replay, id: int) -> bool:
    """Whether the job was cancelled or deleted, or can have been cancelled by a cascade."""
    ahead, visited = [id], set()
    while ahead:
        job = replay.jobs.get(ahead.pop())
        if job and job.id not in visited:
            if job.calls(Cancelled, Deleted):
                return True
            visited.add(job.id)
            ahead += job.pushed.depends_on or []
    return False


def effects_happen_once(replay: Replay) -> None:
    effects = replay.history.effects
    for job in replay.jobs.values():
        expected = any(state == "done" for state, _ in job.endings)
        if effects[job.id] != expected:
            job.complain("effects", f"is {job.state}, and was worked {effects[job.id]} times")


def receipts_hold_until_they_are_spent(replay: Replay) -> None:
    issued: set[str] = set()
    for call in replay.history.calls:
        for claim in call.facts:
            if isinstance(claim, Claimed):
                if claim.receipt in issued:
                    replay.complain("receipts", f"{claim.receipt} was issued twice", claim.job)
                issued.add(claim.receipt)

    for call, refusal in replay.refusals:
        job = replay.jobs.get(refusal.job)
        if not job or (QUEUES[job.pushed.queue].purged and job.id not in replay.history.rows):
            continue
        for hold in job.holds:
            live = call.surely_saw(hold.call) and call.returned < hold.until
            if live and hold.claim.receipt == refusal.receipt:
                job.complain("receipts", f"refused {refusal.receipt}, which held")


def each_ending_has_one_reply(replay: Replay) -> None:
    replies: dict[int, Counter[str]] = defaultdict(Counter)
    for reply in replay.by_queue[REPLIES.name]:
        replies[reply.payload["id"]][reply.payload["state"]] += 1
    for job in replay.jobs.values():
        # A job that was deleted may have died unseen before.
        if job.pushed.reply_to and job.state != "deleted":
            endings = Counter(state for state, _ in job.endings)
            if replies[job.id] != endings:
                job.complain("replies", f"ended as {endings}, and replied {replies[job.id]}")


def ready_jobs_are_claimable(replay: Replay) -> None:
    """No claim comes back short while a job of its queue is due and nobody can have it locked."""
    for queue, claims in replay.short_claims.items():
        claims = [claim for claim in claims if replay.is_undisturbed(claim)]
        claims.sort(key=lambda claim: claim.view)
        views = [claim.view for claim in claims]
        for job in replay.by_queue[queue]:
            touches = [_locked(call) for call in replay.touches.get(job.id, ())]
            for free in (free for wait in job.waits for free in wait.without(touches)):
                first = bisect_right(views, free.start)
                missed = first < len(claims) and claims[first].returned < free.end
                if missed and not _expiry_may_hold(replay, job, claims[first]):
                    job.complain("hidden", f"was ready, yet this claim missed it: {claims[first]}")
                    break


def _expiry_may_hold(replay: Replay, job: Job, claim: Call) -> bool:
    """An expiry that waited for a job keeps it locked, as UPDATE does, even if it had changed."""
    return any(
        expiry.called < claim.returned and claim.view < expiry.transaction.settled
        for hold in job.holds
        if hold.call.returned < claim.returned
        for expiry in replay.expiries[hold.claim.worker]
    )


def _locked(call: Call) -> Span:
    """What a prepared transaction had locked may have to wait for the next sweep."""
    return Span(call.called, math.inf if call.transaction.prepared else call.transaction.settled)
