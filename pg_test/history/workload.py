"""What one client does, at random from a seed: it is producer, worker and operator in one."""

import itertools
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from pg_test.history import calls
from pg_test.history.queues import QUEUES, REPLIES, Profile
from pg_test.history.record import (
    Cancelled,
    Claimed,
    Deleted,
    Fact,
    Failed,
    Paused,
    Purged,
    Pushed,
    Retried,
    Seen,
    WorkerExpired,
)
from pg_test.history.session import Session

ISOLATION = {"READ COMMITTED": 8, "REPEATABLE READ": 1, "SERIALIZABLE": 1}
PURGED_STATES = ["scheduled", "blocked", "ready", "running", "dead", "cancelled", "all"]
READS = [
    "SELECT queue_depth('plain', at_most => 100)",
    "SELECT * FROM queue_health()",
    "SELECT * FROM queue_counters",
    "SELECT * FROM queue_settings",
    "SELECT * FROM queue_schedules",
    "SELECT * FROM queue_stats",
    "SELECT * FROM queue_workers",
]

_payloads = itertools.count(1)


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


class Workload:
    def __init__(self, number: int, seed: int | str, session: Session, shared: Shared) -> None:
        self.number = number
        self.random = random.Random(f"{seed}/{number}")
        self.session = session
        self.shared = shared
        self.commits = 0
        self.pushes = 0
        self._isolation = "READ COMMITTED"
        #: Batches claimed and not yet worked. Those whose claim was rolled back stay in hand.
        self._hand: deque[list[Claimed]] = deque()

    def run_transaction(self) -> None:
        [self._isolation] = self.random.choices(list(ISOLATION), list(ISOLATION.values()))
        facts = self.session.transaction(
            self._steps, self._isolation, prepare=self._chance(0.06), commit=self._chance(0.92)
        )
        if facts is not None:
            self.commits += 1
            self._share(facts)

    def _share(self, facts: list[Fact]) -> None:
        pushes = [fact for fact in facts if isinstance(fact, Pushed)]
        self.pushes += sum(push.dedupe_key is None for push in pushes)
        for fact in facts[:10]:
            match fact:
                case Pushed():
                    self.shared.pushed.append(fact.job)
                    if QUEUES[fact.queue].dependent:
                        self.shared.dependencies.append(fact.job)
                case Cancelled() | Failed(answer="dead") if self._chance(0.7):
                    self.shared.stopped.append(fact.job)

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _queue(self) -> Profile:
        queues = self.shared.queues
        return self.random.choices(queues, [queue.weight for queue in queues])[0]

    def _steps(self) -> None:
        steps = {
            self._push: 20,
            self._claim: 36,
            self._work: 15 * len(self._hand),
            self._reuse_receipt: 4,
            self._change_job: 5,
            self._operate: 2,
            self._look: 2,
        }
        count = self.random.choice([1, 1, 1, 2, 2, 4])
        for step in self.random.choices(list(steps), list(steps.values()), k=count):
            if self._chance(0.1):
                self.session.savepoint(step, keep=self._chance(0.5))
            elif self._chance(0.01):
                self.session.savepoint(self._steps, keep=self._chance(0.5))
            else:
                step()

    def _push(self) -> None:
        queue, choice = self._queue(), self.random.choice
        if queue is REPLIES:
            return
        known = list(self.shared.dependencies) if queue.dependent else []
        fragile = queue.fragile or (not queue.batched and self._chance(0.1))
        job = Pushed(
            job=0,
            queue=queue.name,
            payload=None,
            delay=choice([0, 0, 0, 0, 0.03, 0.2]),
            max_attempts=choice([1, 2, 3]) if fragile else None,
            reply_to=REPLIES.name if queue.fragile else None,
            dedupe_key=self._key(queue.dedupe_keys),
            group_key=self._key(queue.groups),
            depends_on=self.random.sample(known, min(len(known), choice([0, 0, 1, 1, 3]))) or None,
        )
        count = self.random.randint(1, self.shared.batch) if queue.batched else choice([1, 1, 3])
        payloads = list(itertools.islice(_payloads, 1 if queue.dedupe_keys else count))
        calls.push(self.session, job, payloads, priority=choice([0, 0, 0, -1, 7]))

    def _key(self, keys: int) -> str | None:
        return f"key {self.random.randrange(keys)}" if keys else None

    def _claim(self, done: list[Claimed] | None = None) -> None:
        queue = QUEUES[done[0].queue] if done else self._queue()
        others = {self._queue().name} - {queue.name} if self._chance(0.1) else set()
        may_wait = self._isolation == "READ COMMITTED" and self._chance(0.05)
        claims = calls.claim(
            self.session,
            f"worker {self.number}",
            self.shared.batch if queue.batched else self.random.choice([1, 3, 8, 20]),
            [queue.name, *others],
            lease=self.random.choice([0.005, 0.1]) if self._chance(0.12) else None,
            wait=0.02 if may_wait else None,
            done=done or ([] if self._chance(0.3) else None),
        )
        if claims:
            self.shared.receipts.append(self.random.choice(claims))
            self._hand.append(claims)
            if self._chance(0.3):
                self._work()

    def _work(self) -> None:
        if not self._hand:
            return
        batch = self._hand.pop() if self._chance(0.5) else self._hand.popleft()
        if self._chance(0.03):
            return  # Like a worker that crashed: only the end of the lease brings these back.
        claims = sorted(batch, key=lambda claim: claim.job)
        if self._chance(0.4):
            self._use_receipt(claims.pop(self.random.randrange(len(claims))))
        if claims and self._chance(0.3):
            self._claim(done=claims)
        elif claims and self._chance(0.7):
            calls.ack_many(self.session, claims, self.random.choice(["ignore", "error"]))
        elif claims:
            calls.ack_each(self.session, claims)

    def _use_receipt(self, claim: Claimed) -> None:
        delay = self.random.choice([0, 0, 0.05])
        match self.random.choice(["ack", "ack", "fail", "fail", "give up", "extend", "release"]):
            case "ack":
                # The count of a purge is only predictable where no done job is kept.
                result = None if QUEUES[claim.queue].purged else self.random.randrange(1000)
                calls.ack_each(self.session, [claim], result)
            case "fail":
                calls.fail(self.session, claim, False, self.random.choice([None, delay]))
            case "give up":
                calls.fail(self.session, claim, True, None)
            case "extend":
                calls.extend(self.session, claim, self.random.choice([0.005, 0.3]))
                self._hand.append([claim])
            case "release":
                calls.release(self.session, claim, delay)

    def _reuse_receipt(self) -> None:
        """Uses any client's receipt, be it live, spent or from a claim that was rolled back."""
        if receipts := list(self.shared.receipts):
            self._use_receipt(self.random.choice(receipts))

    def _change_job(self) -> None:
        operations: list[calls.Operation] = [Cancelled, Cancelled, Deleted, Retried, Retried]
        operation = self.random.choice(operations)
        stopped = operation is Retried and self._chance(0.8)
        if jobs := list(self.shared.stopped if stopped else self.shared.pushed):
            calls.operate(self.session, operation, self.random.choice(jobs))

    def _operate(self) -> None:
        queue, session = self._queue(), self.session
        if queue.purged:
            state = self.random.choice(PURGED_STATES)
            with session.call() as q:
                count = q.purge(queue.name, state)
            session.learn([Purged(queue.name, count)])
        elif queue.retuned:
            self._retune(queue)
        elif self._chance(0.2):
            worker = f"worker {self.random.randrange(self.shared.clients)}"
            with session.call() as q:
                q.expire_worker(worker)
            session.learn([WorkerExpired(worker)])
        elif self._chance(0.2):
            self._administer()
        elif self._chance(0.1) or not session.site.cluster.preload:
            with session.call() as q:
                q.maintain()

    def _retune(self, queue: Profile) -> None:
        if self._chance(0.5):
            pause = self._chance(0.3)
            with self.session.call() as q:
                (q.pause if pause else q.resume)(queue.name)
            self.session.learn([Paused(queue.name, pause)])
            return
        name = self.random.choice(["buckets", "concurrency", "group_concurrency", "group_order"])
        if self._chance(0.3):
            with self.session.call() as q:
                q.configure(queue.name, reset=[name])
            return
        value = "loose" if name == "group_order" else self.random.choice([2, 3, 16])
        with self.session.call() as q:
            q.configure(queue.name, **{name: value})

    def _administer(self) -> None:
        with self.session.call() as q:
            # PostgreSQL refuses concurrent GRANTs on one object, so a single client makes them.
            if self.number == 0 and self._chance(0.5):
                self.random.choice([q.grant, q.revoke])("pg_monitor")
            elif self._chance(0.5):
                q.schedule("leap day", "0 0 29 2 *", "0", "plain")
            else:
                q.unschedule("leap day")

    def _look(self) -> None:
        jobs = list(self.shared.pushed)
        if jobs and self._chance(0.8):
            job = self.random.choice(jobs)
            with self.session.call() as q:
                state = q.state(job)
            self.session.learn([Seen(job, state)])
        else:
            self.session.execute(self.random.choice(READS))
