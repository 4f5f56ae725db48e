"""A client as an operator: it changes jobs and settings by hand, and looks around."""

from pg_test.history import calls
from pg_test.history.queues import Profile
from pg_test.history.record import Cancelled, Deleted, Paused, Purged, Retried, WorkerExpired
from pg_test.history.role import Role

PURGED_STATES = ["scheduled", "blocked", "ready", "running", "dead", "cancelled", "all"]
READS = [
    "SELECT queue_depth('plain', at_most => 100)",
    "SELECT * FROM queue_health()",
    "SELECT * FROM queue_groups",
    "SELECT * FROM queue_counters",
    "SELECT * FROM queue_settings",
    "SELECT * FROM queue_schedules",
    "SELECT * FROM queue_stats",
    "SELECT * FROM queue_subscriptions",
    "SELECT * FROM queue_workers",
]


class Operator(Role):
    def change_job(self) -> None:
        operations: list[calls.Operation] = [Cancelled, Cancelled, Deleted, Retried, Retried]
        operation = self.random.choice(operations)
        stopped = operation is Retried and self._chance(0.8)
        if jobs := list(self.shared.stopped if stopped else self.shared.pushed):
            calls.operate(self.session, operation, self.random.choice(jobs))

    def operate(self) -> None:
        queue, session = self._queue(), self.session
        if queue.purged:
            state = self.random.choice(PURGED_STATES)
            with session.call() as q:
                count = q.purge(queue.name, state)
            session.learn([Purged(queue.name, count)])
        elif queue.retuned:
            self._retune(queue)
        elif queue.group_limits and self._chance(0.7):
            self._retune_group(queue)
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
        values: list[object] = ["loose", "priority"] if name == "group_order" else [2, 3, 16]
        value = self.random.choice(values)
        with self.session.call() as q:
            q.configure(queue.name, **{name: value})

    def _retune_group(self, queue: Profile) -> None:
        key, most, _ = self.random.choice([limits for limits in queue.group_limits if limits.key])
        pause, concurrency = self._chance(0.4), self.random.choice([1, most, most])
        with self.session.call() as q:
            q.configure_group(queue.name, key, concurrency=concurrency, paused=pause)
        self.session.learn([Paused(queue.name, pause, key)])

    def _administer(self) -> None:
        with self.session.call() as q:
            # PostgreSQL refuses concurrent GRANTs on one object, so a single client makes them.
            if self.number == 0 and self._chance(0.5):
                self.random.choice([q.grant, q.revoke])("pg_monitor")
            elif self._chance(0.5):
                q.schedule("leap day", "0 0 29 2 *", "0", "plain")
            else:
                q.unschedule("leap day")

    def look(self) -> None:
        jobs = list(self.shared.pushed)
        if jobs and self._chance(0.2):
            calls.read_checkpoints(self.session, self.random.choice(jobs))
        elif jobs and self._chance(0.8):
            calls.result(self.session, self.random.choice(jobs))
        else:
            self.session.execute(self.random.choice(READS))
