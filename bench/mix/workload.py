"""Which jobs arrive when, and what becomes of each attempt. It is the same for every contender."""

import hashlib
import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

SEED = 1

PLAIN = [f"plain_{number}" for number in range(1, 14)]
LIMITED, GROUPED, DEDUPED = "limited", "grouped", "deduped"
QUEUES = [*PLAIN, LIMITED, GROUPED, DEDUPED]

#: The plain queues share theirs by Zipf's law.
_HARMONIC = sum(1 / rank for rank in range(1, len(PLAIN) + 1))
_SHARES = [*(0.75 / rank / _HARMONIC for rank in range(1, len(PLAIN) + 1)), 0.1, 0.1, 0.05]

LIMIT = 3
GROUPS = 50
#: By priority, of which 0 runs first.
_PRIORITY_SHARES = [0.8, 0.15, 0.05]
_DELAYED_SHARE = 0.05
_BRIEF_SECONDS = (0.001, 0.010)


class Feature(StrEnum):
    """What not every contender has."""

    PRIORITIES = "priorities"
    LIMIT = "limit"
    GROUPS = "groups"
    DEDUPE = "dedupe"
    #: Whether a job comes back by itself when its worker has gone silent.
    LEASES = "leases"
    #: Whether the worker sends its own acks, and so can have one time out.
    OWN_ACKS = "own acks"


class Outcome(StrEnum):
    ACK = "ack"
    FAIL = "fail"
    #: The worker is never heard of again.
    DIE = "die"
    #: The first ack times out on a lock, and is repeated.
    BLOCKED_ACK = "blocked_ack"


#: For how many seconds the handler works, and what it does then.
Attempt = tuple[float, Outcome]


@dataclass(frozen=True)
class Shape:
    #: How long the mix is watched, after `warm_up`.
    seconds: float
    warm_up: float
    #: Jobs a second.
    rate: float
    #: Shrinks every long duration, and makes rare jobs as much more common, for a short run.
    scale: float = 1

    @property
    def lease(self) -> float:
        return 15 * self.scale

    @property
    def sweep(self) -> float:
        """How often the depth is polled, and a library looks for leases that have ended."""
        return 5 * self.scale


@dataclass(frozen=True)
class Job:
    number: int
    queue: str
    #: When it is pushed, in seconds from the end of the warm-up. A second push is a duplicate.
    pushes: tuple[float, ...]
    due: float
    priority: int
    #: The last one stands for any further attempt.
    attempts: tuple[Attempt, ...]
    group: str | None = None
    key: str | None = None


def schedule(shape: Shape) -> list[Job]:
    """Poisson arrivals. A job's number is its place in the list."""
    chance = random.Random(SEED)
    return [_job(number, at, shape, chance) for number, at in enumerate(_arrivals(shape, chance))]


def digest(shape: Shape) -> str:
    """Equal only for runs that played the same schedule."""
    return hashlib.sha256(repr((shape, LIMIT, schedule(shape))).encode()).hexdigest()[:16]


def within(features: Collection[Feature], job: Job, shape: Shape) -> Job:
    """The job without what a contender lacks. It arrives and falls due all the same."""
    if Feature.PRIORITIES not in features:
        job = replace(job, priority=0)
    if Feature.GROUPS not in features:
        job = replace(job, group=None)
    if Feature.DEDUPE not in features:
        job = replace(job, key=None, pushes=job.pushes[:1])
    (seconds, outcome), *later = job.attempts
    if Feature.LEASES not in features and (outcome is Outcome.DIE or seconds > shape.lease):
        seconds, outcome = shape.lease, Outcome.FAIL
    if Feature.OWN_ACKS not in features and outcome is Outcome.BLOCKED_ACK:
        outcome = Outcome.ACK
    return replace(job, attempts=((seconds, outcome), *later))


def _arrivals(shape: Shape, chance: random.Random) -> Iterator[float]:
    at = -shape.warm_up
    while (at := at + chance.expovariate(shape.rate)) < shape.seconds:
        yield at


def _job(number: int, at: float, shape: Shape, chance: random.Random) -> Job:
    (queue,) = chance.choices(QUEUES, _SHARES)
    (priority,) = chance.choices(range(len(_PRIORITY_SHARES)), _PRIORITY_SHARES)
    job = Job(number, queue, (at,), at, priority, _attempts(shape, chance))
    if queue == DEDUPED:
        # As in debouncing, the duplicate comes while the job is still delayed.
        again = at + chance.uniform(0.1, 0.5)
        return replace(job, pushes=(at, again), due=at + 2, key=f"k{number}")
    if queue == GROUPED:
        return replace(job, group=f"g{chance.randrange(GROUPS)}")
    if chance.random() < _DELAYED_SHARE:
        return replace(job, due=at + chance.uniform(1, 10) * shape.scale)
    return job


def _attempts(shape: Shape, chance: random.Random) -> tuple[Attempt, ...]:
    brief = chance.uniform(*_BRIEF_SECONDS)
    ack, fail = (brief, Outcome.ACK), (brief, Outcome.FAIL)
    rare: list[tuple[float, tuple[Attempt, ...]]] = [
        (0.010, ((chance.uniform(3, 10) * shape.scale, Outcome.ACK),)),
        (0.015, (fail, ack)),
        (0.005, (fail, fail, ack)),
        (0.001, ((brief, Outcome.DIE), ack)),
        (0.001, ((shape.lease + 2 * shape.sweep, Outcome.ACK), ack)),
        (0.001, ((brief, Outcome.BLOCKED_ACK),)),
    ]
    draw = chance.random() * shape.scale
    for share, attempts in rare:
        if (draw := draw - share) < 0:
            return attempts
    return (ack,)
