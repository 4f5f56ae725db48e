"""The rules of a job's named values, whether its worker or a signal has set them."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from pg_test.history.job import Job
from pg_test.history.queues import QUEUES
from pg_test.history.record import Acked, Awaited, Call, Checkpointed, Deleted, Pushed
from pg_test.history.replay import Replay

UNSET = "unset"


class Values:
    """What was committed under each name of one job, in order."""

    def __init__(self, replay: Replay, job: Job) -> None:
        self.job = job
        self.writes: dict[str, list[tuple[Call, object]]] = defaultdict(list)
        self.signalled = set()
        for call, change in job.changes:
            if isinstance(change, Checkpointed):
                self.writes[change.name].append((call, change.value))
        for call, signal in replay.signals.get(job.id, ()):
            self.writes[signal.name].append((call, signal.value))
            self.writes[signal.name].sort(key=lambda write: write[0].returned)
            self.signalled.add(signal.name)

    def judge(self, call: Call, name: str, value: object, saw: Callable[[Call], bool]) -> None:
        allowed = call.may_read(self.writes.get(name, []), UNSET, saw)
        if value not in allowed:
            rule = "signals" if name in self.signalled else "checkpoints"
            self.job.complain(rule, f"showed '{name}' as {value} at {call.called}, not {allowed}")

    def judge_all(self, call: Call, shown: dict[str, object], saw: Callable[[Call], bool]) -> None:
        for name in self.writes.keys() | shown.keys():
            self.judge(call, name, shown.get(name, UNSET), saw)

    def precedes(self, attempt: Call, write: Call) -> bool:
        """Whether a call that has the job locked must see the write, whatever its snapshot."""
        had_the_lock = write in self.job.calls(Checkpointed)
        return write.returned < attempt.returned if had_the_lock else attempt.follows(write)


def later_attempts_see_what_is_set(replay: Replay) -> None:
    for job in replay.jobs.values():
        values = Values(replay, job)
        for hold in job.holds:
            shown = hold.claim.checkpoints
            if shown or (shown is not None and values.writes):
                values.judge_all(hold.call, shown, partial(values.precedes, hold.call))
        for call, change in job.changes:
            if isinstance(change, Awaited):
                value = change.value if change.status == "ready" else UNSET
                values.judge(call, change.name, value, partial(values.precedes, call))
        for call, read in replay.reads.get(job.id, ()):
            # An old snapshot can show a job that this very transaction has removed with its values.
            removed = any(map(call.may_have_seen, job.calls(Acked, Deleted)))
            if not removed and not QUEUES[job.pushed.queue].purged:
                values.judge_all(call, read.checkpoints, call.surely_saw)


def checkpoints_stay_with_their_payload(replay: Replay) -> None:
    for job in replay.jobs.values():
        for push in job.calls(Pushed)[1:]:
            worked = any(it.returned < push.returned for it in job.calls(Checkpointed, Awaited))
            if worked or any(push.follows(it) for it, _ in replay.signals.get(job.id, ())):
                job.complain("dedupe", "was replaced, though it had checkpoints")
