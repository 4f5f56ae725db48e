"""What a client's three roles have in common: its dice, its session and what the others tell it."""

import itertools
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from pg_test.history.queues import Profile
from pg_test.history.record import Claimed
from pg_test.history.session import Session

#: For payloads and other values, so that each can be traced to the call that gave it.
unique = itertools.count(1)


@dataclass
class Shared:
    """What the clients tell each other, so that they race for the same jobs."""

    queues: Sequence[Profile]
    clients: int
    batch: int
    pushed: deque[int] = field(default_factory=lambda: deque(maxlen=50))
    stopped: deque[int] = field(default_factory=lambda: deque(maxlen=20))
    dependencies: deque[int] = field(default_factory=lambda: deque(maxlen=12))
    receipts: deque[Claimed] = field(default_factory=lambda: deque(maxlen=100))
    #: The name that each job has awaited, for its next attempt to await again.
    awaited: dict[int, str] = field(default_factory=dict)
    #: The same from just before the await, and until a signal for it has committed.
    unsignalled: dict[int, str] = field(default_factory=dict)


class Role:
    def __init__(self, number: int, dice: random.Random, session: Session, shared: Shared) -> None:
        self.number = number
        self.random = dice
        self.session = session
        self.shared = shared

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _queue(self) -> Profile:
        queues = self.shared.queues
        return self.random.choices(queues, [queue.weight for queue in queues])[0]
