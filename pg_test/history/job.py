"""Replays one job's committed changes against the contract.

Every change locks the job's row until its transaction ends, so the next one returns later than
it did: the order of the `returned` times is the order in which the server made them.

Nobody is told when a lease runs out or a cancellation cascades. So the model keeps the last state
that a client was told, and asks at the next change whether such a silent step can lead to it.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pg_test.history.queues import MAX_ATTEMPTS, MAX_BACKOFF, QUEUES
from pg_test.history.record import (
    Acked,
    Call,
    Cancelled,
    Change,
    Claimed,
    Deleted,
    Extended,
    Failed,
    Pushed,
    Released,
    Retried,
)

#: The server rounds times to microseconds, and Python to a float.
SLACK = 0.0001

#: Each worker's calls of `queue_expire_worker`, in the order in which they returned.
Expiries = Mapping[str, Sequence[Call]]


class Violation(NamedTuple):
    rule: str
    message: str
    jobs: tuple[int, ...] = ()


class Span(NamedTuple):
    start: float
    end: float

    def without(self, holes: Iterable["Span"]) -> Iterator["Span"]:
        start = self.start
        for hole in sorted(holes):
            if start < min(hole.start, self.end):
                yield Span(start, min(hole.start, self.end))
            start = max(start, hole.end)
        if start < self.end:
            yield Span(start, self.end)


class Hold:
    """One claim of a job."""

    __slots__ = ("call", "claim", "expiry", "lease_end", "runs", "until")

    def __init__(self, call: Call, claim: Claimed, expiries: Expiries) -> None:
        self.call = call
        self.claim = claim
        #: The first expiry of its worker that can have hit this claim.
        self.expiry: Call | None = None
        later = expiries.get(claim.worker, ())
        later = later[bisect_left(later, call.returned, key=lambda expiry: expiry.returned) :]
        if later:
            self.expiry = min(later[:16], key=lambda expiry: expiry.called)
        #: The lease did not end before this.
        self.lease_end = math.inf
        #: When the job was surely running under this claim.
        self.runs: list[Span] = []
        #: The receipt surely held until this.
        self.until = math.inf
        self.lease(call.returned, claim.lease_until)

    def lease(self, start: float, end: float) -> None:
        self.lease_end = min(end - SLACK, self.expiry.called if self.expiry else math.inf)
        self.runs.append(Span(start, self.lease_end))
        if self.is_last:
            self.until = self.lease_end
        elif self.expiry:
            self.until = self.expiry.called

    def interrupt(self, time: float) -> None:
        self.runs[-1] = Span(self.runs[-1].start, min(self.runs[-1].end, time))

    @property
    def is_last(self) -> bool:
        return self.claim.attempt >= self.claim.max_attempts


class Job:
    """The states are the contract's, with `waiting` for scheduled, blocked and ready."""

    __slots__ = (
        "attempt",
        "changes",
        "due",
        "endings",
        "holds",
        "id",
        "payload",
        "push",
        "pushed",
        "state",
        "violations",
        "waits",
    )

    def __init__(self, call: Call, pushed: Pushed, violations: list[Violation]) -> None:
        self.id = pushed.job
        self.push = call
        self.pushed = pushed
        self.violations = violations
        self.changes: list[tuple[Call, Change]] = [(call, pushed)]
        self.payload: Any = pushed.payload
        self.state = "waiting"
        self.due = 0.0
        self.attempt = 0
        self.holds: list[Hold] = []
        #: Each time it finished: the state, and a time that is not later than the finish.
        self.endings: list[tuple[str, float]] = []
        #: When it was surely due and not running.
        self.waits: list[Span] = []
        self._wait(call, pushed.delay, pushed.delay)

    def complain(self, rule: str, message: str) -> None:
        self.violations.append(Violation(rule, f"job {self.id} {message}", (self.id,)))

    def calls(self, *kinds: type) -> list[Call]:
        return [call for call, change in self.changes if isinstance(change, kinds)]

    @property
    def first_ending(self) -> float:
        return self.endings[0][1] if self.endings else math.inf

    def die_silently(self, by: float) -> bool:
        """Ends the job as dead, if its last lease can have run out by then."""
        if self.state == "running" and self.holds[-1].is_last and self.holds[-1].lease_end < by:
            self._end("dead", self.holds[-1].lease_end)
        return self.state == "dead"

    def apply(self, call: Call, change: Change, expiries: Expiries) -> None:
        if self.waits and self.waits[-1].end == math.inf:
            self.waits[-1] = Span(self.waits[-1].start, call.called)
        hold = self.holds[-1] if self.state == "running" else None
        if hold:
            hold.interrupt(call.called)
            if not isinstance(change, Extended):
                hold.until = min(hold.until, call.called)
        self.changes.append((call, change))
        # A running job whose lease can have ended may be waiting again, or dead.
        expired = hold is not None and hold.lease_end < call.returned
        waiting = self.state == "waiting" or (expired and hold is not None and not hold.is_last)

        match change:
            case Claimed():
                self._claim(call, change, waiting)
                self.holds.append(Hold(call, change, expiries))
            case Acked() | Failed() | Extended() | Released():
                if hold and hold.claim.receipt == change.receipt:
                    self._use_receipt(call, change, hold)
                else:
                    self.complain("receipts", f"accepted a stale receipt: {change}")
            case Pushed():
                if not waiting:
                    self.complain("dedupe", f"was replaced while {self.state}")
                self.payload, self.attempt = change.payload, 0
                self._wait(call, change.delay, change.delay)
            case Cancelled():
                if self.state not in ("waiting", "running"):
                    self.complain("states", f"was cancelled while {self.state}")
                self._end("cancelled", call.called)
            case Deleted():
                if self.state == "deleted":
                    self.complain("states", "was deleted twice")
                self._end("deleted", min(call.called, hold.until) if hold else call.called)
            case Retried():
                if self.state == "cancelled" or self.die_silently(call.returned):
                    self.attempt = 0
                elif self.state != "waiting":
                    self.complain("states", f"was retried while {self.state}")
                self._wait(call, 0, 0)

    def _claim(self, call: Call, claim: Claimed, waiting: bool) -> None:
        allowed = self.pushed.max_attempts or MAX_ATTEMPTS
        if self.state == "running" and not waiting and self.attempt < allowed:
            self.complain("receipts", "was claimed again under a live lease")
        elif self.state not in ("waiting", "running"):
            self.complain("states", f"was claimed while {self.state}")
        if claim.attempt != self.attempt + 1 or not claim.attempt <= allowed == claim.max_attempts:
            counts = f"{claim.attempt} of {claim.max_attempts} after {self.attempt} of {allowed}"
            self.complain("attempts", f"got attempt {counts}")
        if call.returned < self.due - SLACK:
            self.complain("due time", f"was claimed {self.due - call.returned:.3f} s early")
        if (claim.queue, claim.payload) != (self.pushed.queue, self.payload):
            self.complain("payloads", f"came back as {claim.payload} of {claim.queue}")
        self.state, self.attempt = "running", claim.attempt

    def _use_receipt(
        self, call: Call, use: Acked | Failed | Extended | Released, hold: Hold
    ) -> None:
        if hold.expiry and hold.expiry.surely_saw(hold.call) and call.surely_saw(hold.expiry):
            self.complain("receipts", "accepted the receipt of an expired worker")
        match use:
            case Acked():
                self._end("done", call.called)
            case Failed():
                dead = use.gave_up or hold.is_last
                if use.answer != ("dead" if dead else "retry"):
                    self.complain("attempts", f"failed attempt {self.attempt} with '{use.answer}'")
                if use.answer == "dead":
                    self._end("dead", call.called)
                elif use.retry_in is None:
                    self._wait(call, 0, MAX_BACKOFF)
                else:
                    self._wait(call, use.retry_in, use.retry_in)
            case Extended():
                hold.lease(call.transaction.settled, call.called + use.lease)
            case Released():
                self.attempt -= 1
                self._wait(call, use.delay, use.delay)

    def _wait(self, call: Call, at_least: float, at_most: float) -> None:
        self.state, self.due = "waiting", call.called + at_least
        # What a prepared transaction makes claimable may have to wait for the next sweep.
        if QUEUES[self.pushed.queue].unhindered and not call.transaction.prepared:
            start = max(call.transaction.settled, call.returned + at_most + SLACK)
            self.waits.append(Span(start, math.inf))

    def _end(self, state: str, time: float) -> None:
        self.state = state
        self.endings.append((state, time))
