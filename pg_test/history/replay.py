"""Sorts a history by job and by kind of fact, for the rules to read."""

import math
from bisect import bisect_right
from collections import defaultdict

from pg_test.history.job import Job, Span, Violation
from pg_test.history.queues import QUEUES, REPLIES
from pg_test.history.record import (
    Call,
    Claimed,
    Exhausted,
    History,
    Missed,
    Paused,
    Purged,
    Pushed,
    Refused,
    Seen,
    WorkerExpired,
)


class Replay:
    """Holds what took effect. Only `touches` and `expiries` know of what was rolled back."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.violations: list[Violation] = []
        self.jobs: dict[int, Job] = {}
        self.by_queue: dict[str, list[Job]] = {name: [] for name in QUEUES}
        #: Pushes that were answered with the id of an existing job.
        self.duplicates: list[tuple[Call, Pushed]] = []
        self.refusals: list[tuple[Call, Refused]] = []
        self.sightings: list[tuple[Call, Seen]] = []
        self.pauses: list[tuple[Call, Paused]] = []
        self.purges: list[Purged] = []
        self.short_claims: dict[str, list[Call]] = defaultdict(list)
        #: Calls that may have locked a job without changing it in the end.
        self.touches: dict[int, list[Call]] = defaultdict(list)
        failures = (Span(t.began, t.settled) for t in history.transactions if t.error)
        self._calm = list(Span(0, math.inf).without(failures))

        calls = sorted(history.calls, key=lambda call: call.returned)
        #: Each worker's calls of `queue_expire_worker`, whatever became of them.
        self.expiries: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            if call.facts and isinstance(call.facts[0], WorkerExpired):
                self.expiries[call.facts[0].worker].append(call)
        self._expiries = {
            worker: [call for call in expiries if call.took_effect]
            for worker, expiries in self.expiries.items()
        }
        for call in calls:
            if call.took_effect:
                self._apply(call)
                continue
            for fact in call.facts:
                if not isinstance(fact, Exhausted | Paused | Purged | WorkerExpired | Seen):
                    self.touches[fact.job].append(call)
        for job in self.jobs.values():
            row = history.rows.get(job.id)
            if row and row.state == "dead":
                job.die_silently(calls[-1].returned)

    def complain(self, rule: str, message: str, *jobs: int) -> None:
        self.violations.append(Violation(rule, message, jobs))

    def is_undisturbed(self, call: Call) -> bool:
        """False if it overlaps a transaction with a failed call, which can have locked any job."""
        latest = bisect_right(self._calm, call.view, key=lambda span: span.start) - 1
        return call.returned < self._calm[latest].end

    def _apply(self, call: Call) -> None:
        for fact in call.facts:
            match fact:
                case Pushed() if fact.job not in self.jobs:
                    self._add(call, fact)
                case Pushed() if QUEUES[fact.queue].on_duplicate == "keep":
                    self.duplicates.append((call, fact))
                    self.touches[fact.job].append(call)
                case Refused():
                    self.refusals.append((call, fact))
                    self.touches[fact.job].append(call)
                case Missed():
                    self.touches[fact.job].append(call)
                case Seen():
                    self.sightings.append((call, fact))
                case Exhausted():
                    self.short_claims[fact.queue].append(call)
                case Paused():
                    self.pauses.append((call, fact))
                case Purged():
                    self.purges.append(fact)
                case WorkerExpired():
                    pass
                case _:
                    if fact.job in self.jobs:
                        if isinstance(fact, Pushed):
                            self.duplicates.append((call, fact))
                    elif isinstance(fact, Claimed) and fact.queue == REPLIES.name:
                        # No client pushes a reply, so its story starts with its first claim.
                        self._add(call, Pushed(fact.job, fact.queue, fact.payload))
                    else:
                        self.complain("phantoms", f"no committed push explains {fact}", fact.job)
                        continue
                    self.jobs[fact.job].apply(call, fact, self._expiries)

    def _add(self, call: Call, pushed: Pushed) -> None:
        job = self.jobs[pushed.job] = Job(call, pushed, self.violations)
        self.by_queue[pushed.queue].append(job)
