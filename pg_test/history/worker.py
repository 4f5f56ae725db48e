"""A client as a worker: it claims jobs, takes steps in them, and reports on them."""

import random
from collections import deque

from pg_test.history import calls
from pg_test.history.queues import QUEUES, SIGNALS, STEPS
from pg_test.history.record import Claimed
from pg_test.history.role import Role, Shared, unique
from pg_test.history.session import Session


class Worker(Role):
    def __init__(self, number: int, dice: random.Random, session: Session, shared: Shared) -> None:
        super().__init__(number, dice, session, shared)
        #: Batches claimed and not yet worked. Those whose claim was rolled back stay in hand.
        self.hand: deque[list[Claimed]] = deque()

    def claim(self, done: list[Claimed] | None = None) -> None:
        queue = QUEUES[done[0].queue] if done else self._queue()
        others = {self._queue().name} - {queue.name} if self._chance(0.1) else set()
        may_wait = self.session.isolation == "READ COMMITTED" and self._chance(0.05)
        claims = calls.claim(
            self.session,
            f"worker {self.number}",
            self.shared.batch if queue.batched else self.random.choice([1, 3, 8, 20]),
            [queue.name, *others],
            lease=self.random.choice([0.005, 0.1]) if self._chance(0.12) else None,
            wait=0.02 if may_wait else None,
            done=done or ([] if self._chance(max(0.3, queue.stepped)) else None),
        )
        if claims:
            self.shared.receipts.append(self.random.choice(claims))
            self.hand.append(claims)
            if self._chance(0.3):
                self.work()

    def work(self) -> None:
        if not self.hand:
            return
        batch = self.hand.pop() if self._chance(0.5) else self.hand.popleft()
        if self._chance(0.03):
            return  # Like a worker that crashed: only the end of the lease brings these back.
        claims = sorted(batch, key=lambda claim: claim.job)
        stepping = [claim for claim in claims if self._takes_a_step(claim)][:3]
        for claim in stepping:
            claims.remove(claim)
            if self._step(claim):
                self._use_receipt(claim)
        if claims and self._chance(0.4):
            self._use_receipt(claims.pop(self.random.randrange(len(claims))))
        if claims and self._chance(0.3):
            self.claim(done=claims)
        elif claims and self._chance(0.7):
            calls.ack_many(self.session, claims, self.random.choice(["ignore", "error"]))
        elif claims:
            calls.ack_each(self.session, claims)

    def heartbeat(self) -> None:
        """For a batch in hand, and now and then for some receipts of others."""
        claims = list(self.random.choice(self.hand)) if self.hand else []
        if not claims or self._chance(0.3):
            claims += list(self.shared.receipts)[-3:]
        claims = list({claim.receipt: claim for claim in claims}.values())
        calls.heartbeat(self.session, claims, self.random.choice([None, 0.005, 0.3]))

    def reuse_receipt(self) -> None:
        """Uses any client's receipt, be it live, spent or from a claim that was rolled back."""
        if receipts := list(self.shared.receipts):
            use = self._step if self._chance(0.2) else self._use_receipt
            use(self.random.choice(receipts))

    def _takes_a_step(self, claim: Claimed) -> bool:
        return claim.job in self.shared.awaited or self._chance(QUEUES[claim.queue].stepped)

    def _step(self, claim: Claimed) -> bool:
        """Returns whether the attempt goes on."""
        if claim.checkpoints is None and self._chance(0.3):
            calls.read_checkpoints(self.session, claim.job)
        awaited = self.shared.awaited.pop(claim.job, None)
        if not awaited and self._chance(0.5):
            name = self.random.choice(SIGNALS if self._chance(0.1) else STEPS)
            return calls.checkpoint(self.session, claim, name, next(unique))
        name = awaited or self.random.choice(SIGNALS)
        if not awaited:
            self.shared.unsignalled[claim.job] = name
        timeout = self.random.choice([None, None, 0.002, 0.02, 0.1])
        status = calls.wait_for(self.session, claim, name, timeout)
        if status == "suspended":
            self.shared.awaited[claim.job] = name
        return status in ("ready", "timed_out")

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
                self.hand.append([claim])
            case "release":
                calls.release(self.session, claim, delay)
