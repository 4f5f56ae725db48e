"""The history: what each client asked for, what it was told, and when.

Times are the wall clock, which the clients share with the server. A call took effect somewhere
between `called` and `returned`, and its transaction ended between `ending` and `settled`.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(slots=True, eq=False)
class Transaction:
    id: int
    isolation: str
    began: float
    ending: float = math.inf
    settled: float = math.inf
    prepared: bool = False
    #: The SQLSTATE that broke it off. The failed call may have locked jobs that no fact names.
    error: str | None = None
    #: Whether the server said that it committed; None if the answer never came.
    told: bool | None = False
    #: The truth, filled in after the run from the row that each transaction writes.
    committed: bool = False


class Pushed(NamedTuple):
    job: int
    queue: str
    payload: Any
    delay: float = 0
    max_attempts: int | None = None
    reply_to: str | None = None
    dedupe_key: str | None = None
    group_key: str | None = None
    depends_on: list[int] | None = None


class Claimed(NamedTuple):
    job: int
    receipt: str
    payload: Any
    attempt: int
    max_attempts: int
    queue: str
    lease_until: float
    worker: str


class Acked(NamedTuple):
    job: int
    receipt: str
    result: int | None = None


class Failed(NamedTuple):
    job: int
    receipt: str
    gave_up: bool
    retry_in: float | None
    answer: str


class Extended(NamedTuple):
    job: int
    receipt: str
    lease: float


class Released(NamedTuple):
    job: int
    receipt: str
    delay: float


class Cancelled(NamedTuple):
    job: int


class Deleted(NamedTuple):
    job: int


class Retried(NamedTuple):
    job: int


class Refused(NamedTuple):
    """An ack, fail, extend or release was told that its receipt is stale."""

    job: int
    receipt: str


class Missed(NamedTuple):
    """A call changed nothing about this job, or was rolled back at once, but may have locked it."""

    job: int


class Seen(NamedTuple):
    """The answer of `queue_result`."""

    job: int
    state: str


class Exhausted(NamedTuple):
    """A claim returned fewer jobs than it was asked for."""

    queue: str


class Paused(NamedTuple):
    queue: str
    paused: bool


class Purged(NamedTuple):
    queue: str
    jobs: int


class WorkerExpired(NamedTuple):
    worker: str


#: These lock the job's row until their transaction ends, so one job's changes never overlap.
Change = Pushed | Claimed | Acked | Failed | Extended | Released | Cancelled | Deleted | Retried
JobFact = Change | Refused | Missed | Seen
Fact = JobFact | Exhausted | Paused | Purged | WorkerExpired


@dataclass(slots=True, eq=False)
class Call:
    transaction: Transaction
    called: float
    returned: float
    facts: list[Fact] = field(default_factory=list)
    #: Rolled back to a savepoint.
    undone: bool = False

    @property
    def took_effect(self) -> bool:
        return self.transaction.committed and not self.undone

    @property
    def view(self) -> float:
        """The call has seen every transaction that settled before this time."""
        fresh = self.transaction.isolation == "READ COMMITTED"
        return self.called if fresh else self.transaction.began

    def surely_saw(self, other: "Call") -> bool:
        if other.transaction is self.transaction:
            return other.returned <= self.called
        return other.transaction.settled < self.view

    def may_have_seen(self, other: "Call") -> bool:
        if other.transaction is self.transaction:
            return other is self or other.returned <= self.called
        return other.transaction.ending < self.returned


class Row(NamedTuple):
    """A job as `queue_jobs` shows it after the run."""

    queue: str
    state: str
    result: Any


@dataclass
class History:
    transactions: list[Transaction] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    #: Errors that neither the contract nor a fault explains.
    errors: list[str] = field(default_factory=list)
    #: The jobs still stored after the queues were drained.
    rows: dict[int, Row] = field(default_factory=dict)
    #: How often each job's work, a row written in the transaction of its ack, was committed.
    effects: Counter[int] = field(default_factory=Counter)
