"""The rules of a job's own deadlines: its expiry, and the timeout of each attempt."""

from pg_test.history.record import Extended, Use
from pg_test.history.replay import Replay


def expired_jobs_are_not_handed_out(replay: Replay) -> None:
    for job in replay.jobs.values():
        for hold in job.holds:
            if (late := hold.call.called - hold.expires.end) > 0:
                job.complain("expiry", f"was claimed {late:.3f} s after it had expired")


def attempts_end_at_their_timeout(replay: Replay) -> None:
    for job in replay.jobs.values():
        ends = {hold.claim.receipt: hold.times_out.end for hold in job.holds}
        leases = [(hold.claim.receipt, hold.claim.lease_until) for hold in job.holds]
        for call, use in job.changes:
            if isinstance(use, Use) and use.receipt in ends:
                if call.called > ends[use.receipt]:
                    job.complain("timeouts", f"accepted a receipt that had timed out: {use}")
                if isinstance(use, Extended) and use.lease_until:
                    leases.append((use.receipt, use.lease_until))
        for receipt, until in leases:
            if (excess := until - ends[receipt]) > 0:
                job.complain("timeouts", f"was leased {excess:.3f} s past its timeout")

    for call, refusal in replay.refusals:
        if refusal.status == "timed_out" and refusal.job in replay.jobs:
            job = replay.jobs[refusal.job]
            starts = {hold.claim.receipt: hold.times_out.start for hold in job.holds}
            if refusal.receipt not in starts or call.returned < starts[refusal.receipt]:
                job.complain("timeouts", f"was said to have timed out before it had: {refusal}")
