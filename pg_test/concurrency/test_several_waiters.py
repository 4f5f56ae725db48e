"""Among several waiting claims, as many wake as there are jobs, and no wake-up is lost."""

import time
from concurrent.futures import FIRST_COMPLETED, wait

import psycopg
import pytest

from harness import ids
from pg_test.concurrency.backends import PATIENCE
from pg_test.concurrency.waiters import (
    NAP,
    assert_woken,
    frozen,
    in_fresh_queues,
    once_asleep,
    sleeping_claim,
    times_slept,
)

# Which of two waiters a job wakes is the server's choice, so each takes the part in turn.
either_waiter = pytest.mark.parametrize("which", [0, 1], ids=["first", "second"])


def claimed_by(claims):
    return sorted(id for claim in claims for id in ids(claim.result(PATIENCE)))


def test_a_batch_of_20_wakes_20_waiters(clients):
    producer, *waiters = everyone = clients(21)

    def scenario():
        claims = [sleeping_claim(producer, waiter) for waiter in waiters]
        assert producer.push_many(20) == claimed_by(claims)

    assert_woken(everyone, scenario)


@pytest.mark.preload_only
def test_the_wake_ups_of_a_batch_do_not_queue_behind_one_waiter(clients):
    producer, *waiters = everyone = clients(4)

    def scenario():
        first, second, third = [sleeping_claim(producer, waiter) for waiter in waiters]
        with frozen(waiters[0]), frozen(waiters[2]):
            pushed = producer.push_many(3)
            second.result(PATIENCE)
        assert claimed_by([first, second, third]) == pushed

    assert_woken(everyone, scenario)


@pytest.mark.parametrize("obstacle", ["pause", "delay", "limit"])
def test_jobs_that_are_freed_together_wake_as_many_waiters(clients, obstacle):
    other, *waiters = everyone = clients(6)

    def scenario():
        if obstacle == "pause":
            other.pause(other.queue)
        if obstacle == "limit":
            other.configure(other.queue, concurrency=5)
            other.push_many(5)
            running = other.claim(5)
        pushed = other.push_many(5, delay="300 ms" if obstacle == "delay" else None)
        claims = [sleeping_claim(other, waiter) for waiter in waiters]
        if obstacle == "pause":
            other.resume(other.queue)
        if obstacle == "limit":
            other.ack_all(*running)
        assert claimed_by(claims) == pushed

    assert_woken(everyone, scenario)


@pytest.mark.preload_only
@pytest.mark.parametrize("worker_concurrency", [None, 100])
def test_one_job_leaves_most_of_20_waiters_asleep(clients, worker_concurrency):
    """A loop of short sleeps would fail this too."""
    producer, *waiters = everyone = clients(21)

    def few_stir():
        producer.configure(producer.queue, worker_concurrency=worker_concurrency)
        claims = [sleeping_claim(producer, waiter) for waiter in waiters]
        before = [times_slept(waiter) for waiter in waiters]
        producer.push()
        wait(claims, PATIENCE, FIRST_COMPLETED)
        time.sleep(NAP / 4)  # The time in which the others are watched.
        stirred = sum(times_slept(w) > slept for w, slept in zip(waiters, before, strict=True))
        producer.push_many(19)
        assert len(claimed_by(claims)) == 20
        return stirred <= 3

    in_fresh_queues(everyone, few_stir, "more than 3 waiters woke")


@pytest.mark.preload_only
def test_a_waiter_that_takes_the_last_slot_leaves_the_others_asleep(clients):
    other, *waiters = everyone = clients(4)

    def one_stirs():
        other.configure(other.queue, concurrency=1)
        running = other.start_job()
        pushed = other.push_many(3)
        claims = [sleeping_claim(other, waiter) for waiter in waiters]
        before = [times_slept(waiter) for waiter in waiters]
        other.ack_all(running)
        wait(claims, PATIENCE, FIRST_COMPLETED)
        time.sleep(NAP / 4)  # The time in which the others are watched.
        stirred = sum(times_slept(w) > slept for w, slept in zip(waiters, before, strict=True))
        other.configure(other.queue, reset=["concurrency"])
        assert claimed_by(claims) == pushed
        return stirred == 1

    in_fresh_queues(everyone, one_stirs, "a waiter woke for a slot that was taken")


@pytest.mark.preload_only
def test_a_waiter_that_takes_the_last_slot_has_another_watch_its_lease(clients):
    """It stays in its transaction, so only a waiter's own alarm can make that one look again."""
    other, *waiters = everyone = clients(3)

    def the_other_stirs():
        other.configure(other.queue, concurrency=1)
        running = other.start_job()
        pushed = other.push_many(2)
        start = time.monotonic()
        for waiter in waiters:
            waiter.begin()
        claims = {sleeping_claim(other, waiter, lease="500 ms"): waiter for waiter in waiters}
        before = {waiter: times_slept(waiter) for waiter in waiters}
        other.ack_all(running)
        _, [loser] = wait(claims, PATIENCE, FIRST_COMPLETED)
        time.sleep(NAP / 4)  # The time in which it is watched.
        has_stirred = times_slept(claims[loser]) > before[claims[loser]]
        is_in_time = time.monotonic() - start < NAP
        other.configure(other.queue, reset=["concurrency"])
        assert claimed_by(claims) == pushed
        for waiter in waiters:
            waiter.commit()
        return has_stirred and is_in_time

    in_fresh_queues(everyone, the_other_stirs, "nobody was woken to set an alarm")


@pytest.mark.preload_only
def test_a_lease_that_is_cut_short_has_a_waiter_watch_it(clients):
    other, waiter = everyone = clients(2)

    def it_stirs():
        other.configure(other.queue, concurrency=1)
        running, id = other.start_job(), other.push()
        start = time.monotonic()
        claim = sleeping_claim(other, waiter)
        before = times_slept(waiter)
        other.extend(running.receipt, "700 ms")
        time.sleep(NAP / 4)  # The time in which it is watched.
        has_stirred = times_slept(waiter) > before and time.monotonic() - start < 0.7
        other.configure(other.queue, reset=["concurrency"])
        assert ids(claim.result(PATIENCE)) == [id]
        return has_stirred

    in_fresh_queues(everyone, it_stirs, "nobody was woken to set an alarm")


@pytest.mark.preload_only
def test_a_waiter_whose_own_uncommitted_limit_is_reached_wakes_the_next(clients):
    producer, first, second = everyone = clients(3)

    def scenario():
        producer.configure(producer.queue, concurrency=10)
        first.begin()
        first.configure(first.queue, concurrency=1)
        pushed = producer.push_many(2, delay="400 ms")
        claims = [sleeping_claim(producer, waiter) for waiter in [first, second]]
        assert claimed_by(claims) == pushed
        first.rollback()

    assert_woken(everyone, scenario)


@pytest.mark.preload_only
@either_waiter
def test_a_woken_waiter_that_is_cancelled_wakes_the_next(clients, which):
    producer, *waiters = everyone = clients(3)

    def scenario():
        claims = [sleeping_claim(producer, waiter) for waiter in waiters]
        with frozen(waiters[which]):
            id = producer.push()
            producer.run("SELECT pg_cancel_backend(%s)", waiters[which].pid)
        assert isinstance(claims[which].exception(PATIENCE), psycopg.errors.QueryCanceled)
        assert ids(claims[1 - which].result(PATIENCE)) == [id]

    assert_woken(everyone, scenario)


@pytest.mark.preload_only
@either_waiter
def test_a_woken_waiter_that_is_terminated_wakes_the_next(clients, which):
    [producer] = clients(1)

    def scenario():
        waiters = clients(2)
        claims = [sleeping_claim(producer, waiter, queue=producer.queue) for waiter in waiters]
        with frozen(waiters[which]):
            id = producer.push()
            producer.run("SELECT pg_terminate_backend(%s)", waiters[which].pid)
        assert ids(claims[1 - which].result(PATIENCE)) == [id]

    assert_woken([producer], scenario)


def test_a_woken_waiter_that_rolls_back_wakes_the_next(clients):
    producer, *waiters = everyone = clients(3)

    def scenario():
        for waiter in waiters:
            waiter.begin()
        claims = {sleeping_claim(producer, waiter): waiter for waiter in waiters}
        id = producer.push()
        [winner], [loser] = wait(claims, PATIENCE, FIRST_COMPLETED)
        once_asleep(producer, claims[loser], loser)
        claims[winner].rollback()
        assert ids(winner.result()) == ids(loser.result(PATIENCE)) == [id]
        claims[loser].commit()

    assert_woken(everyone, scenario)


@either_waiter
def test_a_waiter_at_its_own_limit_does_not_swallow_the_wake_up(clients, which):
    producer, *waiters = everyone = clients(3)
    names = ["idle", "idle"]
    names[which] = "busy"

    def scenario():
        producer.configure(producer.queue, worker_concurrency=1)
        producer.push()
        [running] = producer.claim(worker="busy")
        claims = [
            sleeping_claim(producer, waiter, worker=name)
            for waiter, name in zip(waiters, names, strict=True)
        ]
        id = producer.push()
        assert ids(claims[1 - which].result(PATIENCE)) == [id]
        id = producer.push()
        producer.ack_all(running)
        assert ids(claims[which].result(PATIENCE)) == [id]

    assert_woken(everyone, scenario)


@pytest.mark.preload_only
@either_waiter
def test_a_waiter_that_is_served_by_another_queue_wakes_the_next(clients, which):
    producer, *waiters = everyone = clients(3)
    options = [{}, {}]

    def scenario():
        options[which] = {"queue": "preferred", "then_queues": [producer.queue]}
        claims = [sleeping_claim(producer, waiters[i], **options[i]) for i in range(2)]
        with frozen(waiters[which]):
            shared, preferred = producer.push(), producer.push(queue="preferred")
        assert claimed_by(claims) == [shared, preferred]

    assert_woken(everyone, scenario)
