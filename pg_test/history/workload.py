"""What one client does, at random from a seed: it is producer, worker and operator in one."""

import random

from pg_test.history.operator import Operator
from pg_test.history.producer import Producer
from pg_test.history.queues import QUEUES
from pg_test.history.record import Cancelled, Fact, Failed, Pushed, Signalled
from pg_test.history.role import Role, Shared
from pg_test.history.session import Session
from pg_test.history.worker import Worker

ISOLATION = {"READ COMMITTED": 8, "REPEATABLE READ": 1, "SERIALIZABLE": 1}


class Workload(Role):
    def __init__(self, number: int, seed: int | str, session: Session, shared: Shared) -> None:
        super().__init__(number, random.Random(f"{seed}/{number}"), session, shared)
        self.commits = 0
        self.pushes = 0
        self._producer = Producer(number, self.random, session, shared)
        self._worker = Worker(number, self.random, session, shared)
        self._operator = Operator(number, self.random, session, shared)

    def run_transaction(self) -> None:
        [isolation] = self.random.choices(list(ISOLATION), list(ISOLATION.values()))
        facts = self.session.transaction(
            self._steps, isolation, prepare=self._chance(0.06), commit=self._chance(0.92)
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
                    if fact.expires_in and self._chance(0.3):
                        self.shared.stopped.append(fact.job)
                    if QUEUES[fact.queue].dependent:
                        self.shared.dependencies.append(fact.job)
                case Cancelled() | Failed(answer="dead") if self._chance(0.7):
                    self.shared.stopped.append(fact.job)
                case Signalled():
                    self.shared.unsignalled.pop(fact.job, None)

    def _steps(self) -> None:
        steps = {
            self._producer.push: 20,
            self._producer.publish: 4,
            self._producer.signal: 2 + min(2 * len(self.shared.unsignalled), 20),
            self._worker.claim: 36,
            self._worker.work: 15 * len(self._worker.hand),
            self._worker.heartbeat: 3,
            self._worker.reuse_receipt: 4,
            self._operator.change_job: 5,
            self._operator.operate: 2,
            self._operator.look: 2,
        }
        count = self.random.choice([1, 1, 1, 2, 2, 4])
        for step in self.random.choices(list(steps), list(steps.values()), k=count):
            if self._chance(0.1):
                self.session.savepoint(step, keep=self._chance(0.5))
            elif self._chance(0.01):
                self.session.savepoint(self._steps, keep=self._chance(0.5))
            else:
                step()
