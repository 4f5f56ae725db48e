"""Seeded random clients on limited, grouped queues, watched for any breach of flow control.

An error of any kind, such as a serialization failure or a deadlock, fails the test as well.
"""

import random
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pytest

from harness import Job, Queue, together, wait_until
from pg_test.concurrency.backends import PATIENCE, begin_lingering

ROUNDS = 15
STEPS = 6
GROUPS = ["a", "b", "c", None]
WORKERS = ["w1", "w2", "w3"]
UNFINISHED = ("scheduled", "blocked", "ready", "running")

QUEUES = {
    "strict": {"concurrency": 3, "group_concurrency": 1, "group_order": "strict"},
    "pairs": {"worker_concurrency": 3, "group_concurrency": 2, "group_order": "strict"},
    "loose": {"concurrency": 4, "group_concurrency": 1, "group_order": "loose"},
}


@dataclass
class Ledger:
    """What is certain, whatever the order in which the server took the clients' calls.

    A job runs at least from the return of its claim until just before the commit or rollback that
    ends it is sent. It may be finished from just before the commit that finishes it is sent.
    """

    lock: threading.Lock = field(default_factory=threading.Lock)
    pushed: list[int] = field(default_factory=list)
    in_group: dict[tuple[str, str], set[int]] = field(default_factory=lambda: defaultdict(set))
    #: For each job, those of its group that were committed before its push, and its dependencies.
    ahead: dict[int, set[int]] = field(default_factory=dict)
    needs: dict[int, set[int]] = field(default_factory=dict)
    running: dict[str, tuple[Job, str, str]] = field(default_factory=dict)
    maybe_finished: set[int] = field(default_factory=set)
    #: Jobs that someone has tried to cancel or delete, which may have stopped at any time.
    disturbed: set[int] = field(default_factory=set)
    acked: Counter[int] = field(default_factory=Counter)

    def start(self, jobs: list[Job], queue: str, worker: str) -> None:
        limits = QUEUES[queue]
        with self.lock:
            self.running |= {job.receipt: (job, queue, worker) for job in jobs}
            beside = [
                (job, name)
                for job, its_queue, name in self.running.values()
                if its_queue == queue and job.id not in self.disturbed
            ]
            assert len({job.id for job, _ in beside}) == len(beside), "a job runs twice"
            if "concurrency" in limits:
                assert len(beside) <= limits["concurrency"]
            else:
                assert sum(name == worker for _, name in beside) <= limits["worker_concurrency"]
            for job in jobs:
                assert self.needs[job.id] <= self.maybe_finished, "a dependency is unfinished"
                if job.group_key is None:
                    continue
                turns = limits["group_concurrency"]
                assert sum(other.group_key == job.group_key for other, _ in beside) <= turns
                if limits["group_order"] == "strict":
                    assert len(self.ahead[job.id] - self.maybe_finished) < turns, "out of order"

    def stop(self, jobs: list[Job], finished: list[int]) -> None:
        with self.lock:
            for job in jobs:
                del self.running[job.receipt]
            self.maybe_finished.update(finished)


class Actor:
    """Changes other clients' jobs only one to a transaction, where no deadlock is allowed."""

    def __init__(self, client: Queue, ledger: Ledger, seed: str) -> None:
        self.client = client
        self.ledger = ledger
        self.rng = random.Random(seed)

    def act(self) -> None:
        for _ in range(STEPS):
            self.client.queue = self.rng.choice(list(QUEUES))
            moves = [self.push, self.work, self.disturb, self.reconfigure, self.maintain]
            self.rng.choices(moves, weights=[8, 14, 2, 1, 1])[0]()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def recent_job(self) -> list[int]:
        return self.ledger.pushed[-self.rng.randint(1, 20) :][:1]

    def push(self) -> None:
        client, ledger = self.client, self.ledger
        group = self.rng.choice(GROUPS)
        needs = self.recent_job() + self.recent_job() if self.chance(0.15) else []
        with ledger.lock:
            ahead = set(ledger.in_group[client.queue, group])
        begin_lingering(client)
        pushed = client.push_many(
            self.rng.randint(1, 2),
            group_key=group,
            priority=self.rng.randint(0, 2),
            depends_on=needs or None,
            delay="100 ms" if self.chance(0.1) else None,
        )
        if self.chance(0.15):
            client.rollback()
            return
        for id in pushed:
            ledger.ahead[id], ledger.needs[id] = ahead, set(needs)
        client.commit()
        with ledger.lock:
            ledger.pushed += pushed
            # A dependent may be overtaken while it waits, or be cancelled without our knowing.
            if not needs:
                ledger.in_group[client.queue, group].update(pushed)

    def work(self) -> None:
        client, ledger = self.client, self.ledger
        worker = self.rng.choice(WORKERS)
        begin_lingering(client)
        jobs = client.claim(self.rng.randint(1, 4), worker)
        ledger.start(jobs, client.queue, worker)
        if self.chance(0.2):
            ledger.stop(jobs, finished=[])
            client.rollback()
            return
        if self.chance(0.5):
            client.commit()
            begin_lingering(client)
        if self.chance(0.2):
            client.run("SAVEPOINT undone")
            client.ack_many([job.receipt for job in jobs])
            client.run("ROLLBACK TO undone")
        acked = [job.id for job in jobs if self.end(job)]
        ledger.stop(jobs, finished=acked)
        client.commit()
        with ledger.lock:
            ledger.acked.update(acked)

    def end(self, job: Job) -> bool:
        """Ends a claim in some way, and tells whether that was an ack that held."""
        if self.chance(0.75):
            held = self.client.ack(job.receipt)
            assert held or job.id in self.ledger.disturbed
            return held
        self.rng.choice(
            [
                lambda: self.client.fail(job.receipt, retry_in="50 ms"),
                lambda: self.client.release(job.receipt),
                lambda: self.client.extend(job.receipt, "1 ms"),
            ]
        )()
        return False

    def disturb(self) -> None:
        for id in self.recent_job():
            with self.ledger.lock:
                self.ledger.disturbed.add(id)
                self.ledger.maybe_finished.add(id)
            self.client.begin()
            self.rng.choice([self.client.cancel, self.client.delete])(id)
            self.client.run(self.rng.choice(["COMMIT", "ROLLBACK"]))

    def reconfigure(self) -> None:
        """Moves a limit about, never above the one that the ledger checks."""
        name, most = next(iter(QUEUES[self.client.queue].items()))
        self.client.configure(
            self.client.queue,
            **{name: self.rng.randint(2, most), "buckets": self.rng.randint(1, 3)},
        )

    def maintain(self) -> None:
        self.client.maintain()


def turns_are_right(client: Queue) -> bool:
    """Whether no strict group has too many turns out, or leaves a job blocked behind nothing.

    Ask while no client acts, since a group's next commit would mend it. The chores mend only what a
    commit knowingly left to them.
    """
    client.maintain()
    wrong = """
        SELECT FROM queue_jobs JOIN queue_settings USING (queue)
        WHERE group_key IS NOT NULL AND group_order = 'strict' AND state = ANY(%s)
        GROUP BY queue, group_key, group_concurrency
        HAVING count(*) FILTER (WHERE state <> 'blocked') > group_concurrency
            OR count(*) FILTER (WHERE state <> 'blocked' OR depends_on IS NOT NULL)
               < least(count(*), group_concurrency)"""
    return not client.run(wrong, list(UNFINISHED))


def drain(client: Queue, ledger: Ledger) -> bool:
    """Acks whatever can be claimed, and tells whether every job is finished."""
    for client.queue in QUEUES:
        while jobs := client.claim(10, "drain"):
            ledger.start(jobs, client.queue, "drain")
            ledger.stop(jobs, finished=[job.id for job in jobs])
            client.ack_all(*jobs)
            ledger.acked.update(job.id for job in jobs)
    client.maintain()
    return client.count(*UNFINISHED) == 0


@pytest.mark.parametrize("seed", [1, 2])
def test_order_and_limits_hold_and_nothing_is_stranded_or_leaked(clients, seed):
    admin, *others = clients(7)
    for queue, limits in QUEUES.items():
        admin.configure(queue, max_attempts=1000, **limits)
    ledger = Ledger()
    actors = {client: Actor(client, ledger, f"{seed}.{n}") for n, client in enumerate(others)}
    for _ in range(ROUNDS):
        together(others, lambda client: actors[client].act())
        wait_until(lambda: turns_are_right(admin), PATIENCE, message="every group's right turns")

    wait_until(lambda: drain(admin, ledger), PATIENCE, message="every job to finish")
    assert set(ledger.acked.values()) == {1}
    missing = set(ledger.pushed) - set(ledger.acked) - ledger.disturbed
    assert all(ledger.needs[id] - set(ledger.acked) for id in missing), "a job was lost"

    for admin.queue, limits in QUEUES.items():
        admin.configure(admin.queue, buckets=1, **limits)
        admin.push_many(10)
        assert len(admin.claim(10, "w1")) == next(iter(limits.values())), "a slot has leaked"
