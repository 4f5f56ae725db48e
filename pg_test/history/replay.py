"""Sorts a history by job and by kind of fact, for the rules to read."""

import math
from bisect import bisect_right
from collections import defaultdict

from pg_test.history.job import Job, Violation
from pg_test.history.queues import QUEUES, REPLIES
from pg_test.history.record import (
    Call,
    Cancelled,
    Claimed,
    Deleted,
    Exhausted,
    History,
    Missed,
    Paused,
    Published,
    Purged,
    Pushed,
    Read,
    Refused,
    Seen,
    Signalled,
    Subscribed,
    Touch,
    WorkerExpired,
)
from pg_test.history.span import Span


class Replay:
    """Holds what took effect. Only `touches` and `worker_expiries` know of what was rolled back."""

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
        self.publishes: list[tuple[Call, Published]] = []
        self.subscriptions: list[tuple[Call, Subscribed]] = []
        self.reads: dict[int, list[tuple[Call, Read]]] = defaultdict(list)
        #: The signals that each job took.
        self.signals: dict[int, list[tuple[Call, Signalled]]] = defaultdict(list)
        self.refused_signals: list[tuple[Call, Signalled]] = []
        #: Each queue's undisturbed claims that got fewer jobs than they asked for, by their views.
        self.short_claims: dict[str, list[Call]] = defaultdict(list)
        #: Calls that may have locked a job without changing it in the end.
        self.touches: dict[int, list[Call]] = defaultdict(list)
        failures = (Span(t.began, t.settled) for t in history.transactions if t.error)
        self._calm = list(Span(0, math.inf).without(failures))

        calls = sorted(history.calls, key=lambda call: call.returned)
        #: Each worker's calls of `queue_expire_worker`, whatever became of them.
        self.worker_expiries: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            if call.facts and isinstance(call.facts[0], WorkerExpired):
                self.worker_expiries[call.facts[0].worker].append(call)
        self._worker_expiries = {
            worker: [call for call in expiries if call.took_effect]
            for worker, expiries in self.worker_expiries.items()
        }
        for call in calls:
            if call.took_effect:
                self._apply(call)
                continue
            for fact in call.facts:
                if isinstance(fact, Touch):
                    self.touches[fact.job].append(call)
        for claims in self.short_claims.values():
            claims.sort(key=lambda claim: claim.view)
        for job in self.jobs.values():
            row = history.rows.get(job.id)
            if row and row.state == "dead":
                job.die_silently(history.ended)
            elif row and row.state == "cancelled":
                job.expire_silently(history.ended)

    def complain(self, rule: str, message: str, *jobs: int) -> None:
        self.violations.append(Violation(rule, message, jobs))

    def is_undisturbed(self, call: Call) -> bool:
        """False if it overlaps a transaction with a failed call, which can have locked any job."""
        latest = bisect_right(self._calm, call.view, key=lambda span: span.start) - 1
        return call.returned < self._calm[latest].end

    def may_have_finished(self, job: Job, by: float) -> bool:
        return job.first_ending < by or QUEUES[job.pushed.queue].purged or self.may_cascade(job, by)

    def may_cascade(self, job: Job, by: float) -> bool:
        """Whether the job can have been cancelled by then, along with one that it depends on."""
        ahead, visited = [job], set()
        while ahead:
            pushed = ahead.pop().pushed
            for id in () if pushed.tolerant else pushed.depends_on or ():
                if id in self.jobs and id not in visited:
                    visited.add(id)
                    ahead.append(dependency := self.jobs[id])
                    stops = [call.called for call in dependency.calls(Cancelled, Deleted)]
                    if min([dependency.first_expiry, *stops]) < by:
                        return True
        return False

    def _apply(self, call: Call) -> None:
        for fact in call.facts:
            if isinstance(fact, Pushed) and fact.added == (fact.job in self.jobs):
                self.complain("dedupe", f"the opposite is true of {fact}", fact.job)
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
                case Signalled():
                    signals = self.signals[fact.job] if fact.accepted else self.refused_signals
                    signals.append((call, fact))
                    self.touches[fact.job].append(call)
                case Read():
                    self.reads[fact.job].append((call, fact))
                case Published():
                    self.publishes.append((call, fact))
                case Subscribed():
                    self.subscriptions.append((call, fact))
                case Exhausted():
                    if self.is_undisturbed(call):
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
                        self._add_reply(call, fact)
                    else:
                        self.complain("phantoms", f"no committed push explains {fact}", fact.job)
                        continue
                    self.jobs[fact.job].apply(call, fact, self._worker_expiries)

    def _add_reply(self, call: Call, claim: Claimed) -> None:
        """No client pushes a reply, so its story starts with its first claim."""
        sender = self.jobs.get(claim.payload["id"])
        headers = sender.latest.headers if sender else None
        self._add(call, Pushed(claim.job, claim.queue, claim.payload, headers=headers))

    def _add(self, call: Call, pushed: Pushed) -> None:
        job = self.jobs[pushed.job] = Job(call, pushed, self.violations)
        self.by_queue[pushed.queue].append(job)
