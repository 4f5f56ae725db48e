"""Many connections on one queue, for the races too narrow to stage one step at a time."""

import random
import threading
import time

import pytest

from harness import ids, together
from pg_test.concurrency.backends import PATIENCE, begin_lingering


def work_off(worker, producers_done, n=5):
    """Claims and acks until the producers are done and a claim finds nothing."""
    finished = []
    while True:
        last_look = producers_done()
        jobs = worker.claim(n, wait=None if last_look else "20 ms")
        worker.ack_all(*jobs)
        finished += ids(jobs)
        if last_look and not jobs:
            return finished


def produce_and_work(producers, produce, workers):
    """Returns the ids that the producers were given, and the ids that the workers acked."""
    pushes = [producer.background.submit(produce, producer) for producer in producers]
    acks = together(workers, lambda w: work_off(w, lambda: all(push.done() for push in pushes)))
    return [id for push in pushes for id in push.result()], [id for ack in acks for id in ack]


@pytest.mark.parametrize("on_duplicate", ["keep", "replace"])
def test_20_connections_push_one_dedupe_key_while_workers_ack_it(clients, on_duplicate):
    producers, workers = clients(20), clients(2)

    def push(producer):
        id = producer.push(dedupe_key="k", on_duplicate=on_duplicate)
        # A replacement adds a job beside one that runs.
        assert on_duplicate == "replace" or producer.count("ready", "running") <= 1
        return id

    def produce(producer):
        return [push(producer) for _ in range(15)]

    pushed, acked = produce_and_work(producers, produce, workers)
    assert sorted(acked) == sorted(set(pushed))


def test_no_id_is_given_twice_to_single_pushes_and_batches_at_once(clients):
    """A batch that is too large for the reserve of ids takes it over, while others draw on it."""
    producers = clients(8)

    def produce(producer):
        count = 20 if producers.index(producer) % 2 else 1
        push = """SELECT queue_push_many(to_jsonb(array_fill(0, ARRAY[%s::int])))
                  FROM generate_series(1, %s)"""
        return producer.column(push, count, 6000 // count)

    pushed = [job for jobs in together(producers, produce) for job in jobs]
    assert len(set(pushed)) == len(pushed) == 8 * 6000


def test_20_connections_push_one_new_dedupe_key_at_once(clients):
    producers = clients(20)
    for key in map(str, range(10)):
        pushed = together(producers, lambda producer, key=key: producer.push(dedupe_key=key))
        assert len(set(pushed)) == 1
    assert producers[0].count("ready") == 10


def test_no_job_is_stranded_while_buckets_change_under_load(clients):
    producers, workers = clients(2), clients(3)
    producers[0].configure(producers[0].queue, buckets=16)

    def produce(producer):
        pushed = []
        for buckets in (3, 16, 1, 7, 16, 3):
            # This batch is bucketed by the old number and commits under the new one.
            producer.begin()
            pushed += producer.push_many(40)
            producer.configure(producer.queue, buckets=buckets)
            producer.commit()
            for _ in range(5):
                pushed += producer.push_many(20)
        return pushed

    pushed, acked = produce_and_work(producers, produce, workers)
    # A claim skips the jobs that the background worker is moving just then.
    while len(acked) < len(pushed):
        jobs = workers[0].claim(1000, wait=f"{PATIENCE} s")
        assert jobs
        acked += ids(jobs)
    assert sorted(acked) == sorted(pushed)


def test_nothing_hides_behind_a_floor_that_claims_raise_during_a_commit(clients):
    checker, *racers = clients(5)
    rng = random.Random(1)

    def push_late(client):
        client.begin()
        client.push(run_at=None if client.pid % 2 else "2001-01-01")
        client.commit()

    def claim_and_undo(client):
        client.begin()
        client.claim(2)
        client.rollback()

    def claim_twice(client):
        client.ack_all(*client.claim(2), *client.claim(2))

    for _ in range(150):
        checker.push()
        moves = {racer: rng.choice([push_late, claim_and_undo, claim_twice]) for racer in racers}
        together(racers, lambda racer, moves=moves: moves[racer](racer))
        checker.ack_all(*checker.claim(100))
        assert checker.count("ready") == 0


def test_a_rate_limit_holds_over_all_connections(clients):
    workers = clients(5)
    workers[0].configure(workers[0].queue, rate_limit=10, rate_period="100 ms")
    workers[0].push_many(1000)
    claimed = []
    lock = threading.Lock()
    start = time.monotonic()

    def claim_greedily(worker):
        while len(claimed) < 50:
            jobs = worker.claim(3)
            with lock:
                claimed.extend(jobs)
                assert len(claimed) <= 10 * (1 + (time.monotonic() - start) / 0.1)

    together(workers, claim_greedily)


def test_claims_at_the_same_moment_share_out_exactly_the_limit(clients):
    workers = clients(6)
    admin = workers[0]
    admin.configure(admin.queue, concurrency=4)
    admin.push_many(400)
    for _ in range(100):
        jobs = [job for claim in together(workers, lambda w: w.claim(3)) for job in claim]
        assert len(jobs) == 4
        admin.ack_all(*jobs)


def test_a_dependent_of_many_racing_acks_runs_once_and_after_them_all(clients):
    checker, *workers = clients(5)

    def claim_and_ack(worker):
        begin_lingering(worker)
        worker.ack_all(*worker.claim())
        worker.commit()

    for _ in range(20):
        parts = checker.push_many(len(workers))
        join = checker.push(depends_on=parts, queue="joins")
        together(workers, claim_and_ack)
        assert ids(checker.claim(10, queue="joins")) == [join]
