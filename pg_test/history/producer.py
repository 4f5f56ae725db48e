"""A client as a producer: it pushes, publishes and signals."""

import itertools

from pg_test.history import calls, pushes
from pg_test.history.queues import PATTERNS, REPLIES, SIGNALS, TOLERANT, TOPICS, Profile
from pg_test.history.record import Pushed
from pg_test.history.role import Role, unique


class Producer(Role):
    def push(self) -> None:
        queue = self._queue()
        if queue is REPLIES:
            return
        if self._chance(max(queue.timed, 0.4 if queue.dependent else 0.1)):
            self._push_jobs(queue)
            return
        count = self.random.choice([1, 1, 3])
        count = self.random.randint(1, self.shared.batch) if queue.batched else count
        payloads = list(itertools.islice(unique, 1 if queue.dedupe_keys else count))
        pushes.push(self.session, self._job(queue), payloads)

    def publish(self) -> None:
        queues = [queue for queue in self.shared.queues if queue.subscribes]
        if not queues:
            return
        queue, choice = self.random.choice(queues), self.random.choice
        if self._chance(0.5):
            pushes.subscribe(self.session, queue.name, choice(PATTERNS), self._chance(0.4))
            return
        # The options have to suit every subscriber.
        job = self._with_options(self._job(queue), queue)._replace(group_key=None, reply_to=None)
        pushes.publish(self.session, choice(TOPICS), job, self._chance(0.5))

    def signal(self) -> None:
        """Mostly to a job that awaits it, or is just about to. Otherwise it comes early or late."""
        targets = list(self.shared.unsignalled.copy().items())
        if not targets or self._chance(0.2):
            jobs = [claim.job for claim in list(self.shared.receipts)[-10:]]
            jobs += list(self.shared.pushed)[-10:]
            targets = [(job, self.random.choice(SIGNALS)) for job in jobs]
        if targets:
            job, name = targets[-1] if self._chance(0.3) else self.random.choice(targets)
            calls.signal(self.session, job, name, next(unique) if self._chance(0.9) else None)

    def _push_jobs(self, first: Profile) -> None:
        others = self.random.choice([[], [first] * 2, [self._queue(), first, self._queue()]])
        queues = [queue for queue in [first, *others] if queue is not REPLIES]
        jobs = [self._with_options(self._job(queue), queue) for queue in queues]
        pushes.push_jobs(self.session, jobs, self._chance(0.5))

    def _job(self, queue: Profile) -> Pushed:
        choice = self.random.choice
        known = list(self.shared.dependencies) if queue.dependent else []
        fragile = queue.fragile or (not queue.batched and self._chance(0.1))
        return Pushed(
            job=0,
            queue=queue.name,
            payload=next(unique),
            priority=choice([0, 0, 0, -1, 7]),
            delay=choice([0, 0, 0, 0, 0.03, 0.2]),
            max_attempts=choice([1, 2, 3]) if fragile else None,
            reply_to=REPLIES.name if queue.fragile else None,
            dedupe_key=self._key(queue.dedupe_keys),
            group_key=self._key(queue.groups),
            depends_on=self.random.sample(known, min(len(known), choice([0, 0, 1, 1, 3]))) or None,
        )

    def _with_options(self, job: Pushed, queue: Profile) -> Pushed:
        """Adds what `queue_push` has no argument for."""
        choice = self.random.choice
        tolerant = bool(job.depends_on) and self._chance(0.7)
        return job._replace(
            headers={TOLERANT: True} if tolerant else choice([None, {"trace": next(unique)}]),
            timeout=choice([None, 0.003, 0.03, 0.2, 2]) if queue.timed else None,
            expires_in=choice([None, None, 0.002, 0.03, 0.1, 0.4, 3600]) if queue.timed else None,
            tolerant=tolerant,
        )

    def _key(self, keys: int) -> str | None:
        return f"key {self.random.randrange(keys)}" if keys else None
