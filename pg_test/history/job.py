"""Replays one job's committed changes against the contract.

Every change locks the job's row until its transaction ends, so the next one returns later than
it did: the order of the `returned` times is the order in which the server made them.

Nobody is told when a lease runs out, an attempt times out, a job expires, a signal wakes it or a
cancellation cascades. So the model keeps the last state that a client was told, and asks at the
next change whether such a silent step can lead to it.
"""

import math
from typing import NamedTuple

from pg_test.history.hold import Hold, WorkerExpiries
from pg_test.history.queues import MAX_ATTEMPTS, MAX_BACKOFF, NAP, QUEUES
from pg_test.history.record import (
    Acked,
    Awaited,
    Call,
    Cancelled,
    Change,
    Checkpointed,
    Claimed,
    Deleted,
    Extended,
    Failed,
    Pushed,
    Released,
    Retried,
    Use,
)
from pg_test.history.span import NEVER, SLACK, Span


class Violation(NamedTuple):
    rule: str
    message: str
    jobs: tuple[int, ...] = ()


def _leaves_the_lease(change: Change) -> bool:
    goes_on = isinstance(change, Awaited) and change.status != "suspended"
    return goes_on or isinstance(change, Checkpointed)


class Job:
    """The states are the contract's, with `waiting` for scheduled, blocked, suspended and ready."""

    __slots__ = (
        "_expired",
        "attempt",
        "changes",
        "deadlines",
        "due",
        "endings",
        "expires",
        "holds",
        "id",
        "latest",
        "may_restart",
        "push",
        "pushed",
        "state",
        "unseen_expiries",
        "violations",
        "waits",
    )

    def __init__(self, call: Call, pushed: Pushed, violations: list[Violation]) -> None:
        self.id = pushed.job
        self.push = call
        self.pushed = pushed
        #: The push that its payload, headers and timeout come from, since one may replace another.
        self.latest = pushed
        self.violations = violations
        self.changes: list[tuple[Call, Change]] = [(call, pushed)]
        self.state = "waiting"
        self.due = 0.0
        self.attempt = 0
        self.expires = call.after(pushed.expires_in)
        self._expired = math.inf
        #: A retry does not tell if it revived an expired job, or came before that was cancelled.
        self.unseen_expiries = 0
        self.may_restart = False
        #: For each name that it has awaited.
        self.deadlines: dict[str, Span] = {}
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
    def first_expiry(self) -> float:
        """It did not expire before this."""
        return min(self._expired, self.expires.start)

    @property
    def first_ending(self) -> float:
        """It did not finish before this, unless by a cascade."""
        return min(self.endings[0][1] if self.endings else math.inf, self.first_expiry)

    def die_silently(self, by: float) -> bool:
        """Ends the job as dead, if its last lease can have run out by then."""
        if self.state == "running" and self.holds[-1].is_last and self.holds[-1].lease_end < by:
            self._end("dead", self.holds[-1].lease_end)
        return self.state == "dead"

    def expire_silently(self, by: float) -> None:
        """Ends the job as cancelled, if it can have expired by then."""
        if self._may_expire(by):
            self._end("cancelled", self.expires.start)

    def apply(self, call: Call, change: Change, worker_expiries: WorkerExpiries) -> None:
        if self.waits and self.state == "waiting":
            self.waits[-1] = Span(self.waits[-1].start, min(self.waits[-1].end, call.called))
        hold = self.holds[-1] if self.state == "running" else None
        if hold and not _leaves_the_lease(change):
            hold.interrupt(call.called)
            if not isinstance(change, Extended):
                hold.until = min(hold.until, call.called)
        self.changes.append((call, change))
        waiting = self._may_wait(call.returned)

        match change:
            case Claimed():
                self._claim(call, change, waiting)
                timeout = self.latest.timeout
                self.holds.append(Hold(call, change, timeout, self.expires, worker_expiries))
            case Pushed():
                if not waiting:
                    self.complain("dedupe", f"was replaced while {self.state}")
                elif self.expires.end < call.called:
                    self.complain("dedupe", "was replaced after it had expired")
                self.latest, self.attempt = change, 0
                self._set_expiry(call, call.after(change.expires_in))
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
                self._retry(call, hold)
            case _ if hold and hold.claim.receipt == change.receipt:
                self._use_receipt(call, change, hold)
            case _:
                self.complain("receipts", f"accepted a stale receipt: {change}")

    def _may_wait(self, by: float) -> bool:
        """A running job whose lease can have ended may be waiting again, if it is not dead."""
        if self.state == "running":
            return self.holds[-1].lease_end < by and not self.holds[-1].is_last
        return self.state == "waiting"

    def _may_expire(self, by: float) -> bool:
        return self.expires.start < by and self._may_wait(by)

    def _set_expiry(self, call: Call, expires: Span) -> None:
        if self.expires.start < call.returned:
            self._expired = self.first_expiry
        self.expires = expires

    def _retry(self, call: Call, hold: Hold | None) -> None:
        may_back_off = hold is not None and hold.times_out.start < call.returned
        if self.state == "cancelled" or self.die_silently(call.returned):
            self.attempt = 0
        elif self._may_expire(call.returned):
            self.unseen_expiries += 1
            self.may_restart = True
        elif self.state != "waiting" and not may_back_off:
            self.complain("states", f"was retried while {self.state}")
        # It clears an expiry that has passed.
        if self.expires.end < call.called:
            self._set_expiry(call, NEVER)
        elif self.expires.start < call.returned:
            self._set_expiry(call, Span(self.expires.start, math.inf))
        self._wait(call, 0, 0)

    def _claim(self, call: Call, claim: Claimed, waiting: bool) -> None:
        allowed = self.pushed.max_attempts or MAX_ATTEMPTS
        if self.may_restart and claim.attempt == 1:
            self.attempt = 0
        if self.state == "running" and not waiting and self.attempt < allowed:
            self.complain("receipts", "was claimed again under a live lease")
        elif self.state not in ("waiting", "running"):
            self.complain("states", f"was claimed while {self.state}")
        if claim.attempt != self.attempt + 1 or not claim.attempt <= allowed == claim.max_attempts:
            counts = f"{claim.attempt} of {claim.max_attempts} after {self.attempt} of {allowed}"
            self.complain("attempts", f"got attempt {counts}")
        if call.returned < self.due - SLACK:
            self.complain("due time", f"was claimed {self.due - call.returned:.3f} s early")
        if (claim.queue, claim.payload) != (self.pushed.queue, self.latest.payload):
            self.complain("payloads", f"came back as {claim.payload} of {claim.queue}")
        if claim.headers not in (None, self.latest.headers or {}):
            self.complain("headers", f"came back with {claim.headers}")
        self.state, self.attempt, self.may_restart = "running", claim.attempt, False

    def _use_receipt(self, call: Call, use: Use, hold: Hold) -> None:
        expiry = hold.worker_expiry
        if expiry and expiry.surely_saw(hold.call) and call.surely_saw(expiry):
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
            case Awaited(status="suspended"):
                self.attempt -= 1
                may_nap = self.deadlines.get(use.name, NEVER).start < call.returned
                deadline = self.deadlines.setdefault(use.name, call.after(use.timeout))
                # A signal can end this wait at any time, which `signals.py` judges.
                self._wait(call, 0, max(deadline.end - call.returned, NAP if may_nap else 0))

    def _wait(self, call: Call, at_least: float, at_most: float) -> None:
        self.state, self.due = "waiting", call.called + at_least
        # What a prepared transaction makes claimable may have to wait for the next sweep.
        if QUEUES[self.pushed.queue].unhindered and not call.transaction.prepared:
            start = max(call.transaction.settled, call.returned + at_most + SLACK)
            self.waits.append(Span(start, self.expires.start))

    def _end(self, state: str, time: float) -> None:
        self.state = state
        self.endings.append((state, time))
