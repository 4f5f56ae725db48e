"""The group order 'priority'."""

import random

import pytest

from harness import ids


@pytest.fixture(autouse=True)
def by_priority(q):
    q.configure("default", group_order="priority")


def drain(q):
    return [payload for batch in iter(lambda: q.work(99), []) for payload in batch]


def test_the_turn_goes_by_priority_and_then_by_id(q):
    for name, priority in [("d", 5), ("b", 0), ("a", -32767), ("e", 32767), ("c", 0)]:
        q.push(name, priority=priority, group_key="g")
    assert drain(q) == list("abcde")


def test_an_urgent_job_takes_the_turn_only_from_one_that_is_not_running(q):
    q.configure("default", group_concurrency=2)
    running, ready = q.start_job(group_key="g"), q.push(group_key="g")
    first, second = q.push_many(2, group_key="g", priority=-1)
    assert q.states(running.id, ready, first, second) == ["running", "blocked", "ready", "blocked"]


def test_an_urgent_job_takes_the_token_of_a_ready_one(q):
    q.configure_group("default", "g", concurrency=9, rate_limit=2, rate_period="1 year")
    q.push_many(["a", "b"], group_key="g")
    q.push("urgent", group_key="g", priority=-1)
    assert drain(q) == ["urgent", "a"]


def test_jobs_that_are_not_due_or_blocked_let_the_others_pass(q):
    needed = q.push(queue="other")
    q.push("blocked", group_key="g", priority=-2, depends_on=[needed])
    delayed = q.push_many(["delayed"] * 40, group_key="g", priority=-1, delay="1 h")
    q.push_many(["a", "b"], group_key="g")
    assert q.work(9) == ["a"]
    q.retry(delayed[20])
    q.work(queue="other")
    assert drain(q) == ["blocked", "delayed", "b"]


def test_an_urgent_job_that_falls_due_goes_next(q):
    running = q.start_job(group_key="g")
    q.push("later", group_key="g")
    urgent = q.push("urgent", group_key="g", priority=-1, delay="20 ms")
    q.outlive(q.job(urgent).run_at)
    q.ack_all(running)
    assert q.await_job().id == urgent


@pytest.mark.parametrize(("key", "priority"), [("b", -1), ("a", 1)])
def test_a_replacement_with_another_priority_counts(q, key, priority):
    due = q.now()
    for name in "ab":
        q.push(name, group_key="g", dedupe_key=name, run_at=due)
    q.push(
        key, group_key="g", dedupe_key=key, on_duplicate="replace", priority=priority, run_at=due
    )
    assert drain(q) == ["b", "a"]


@pytest.mark.parametrize("other", ["strict", "loose"])
def test_the_order_can_be_changed_both_ways(q, other):
    q.configure("default", group_order=other)
    for priority in [4, 3, 2, 1, 0]:
        q.push(priority, group_key="g", priority=priority)
    q.configure("default", group_order="priority")
    assert q.work(9) == [0]
    running = q.take()
    q.configure("default", group_order=other)
    q.ack_all(running)
    assert [running.payload, *drain(q)] == [1, 4, 3, 2]


@pytest.mark.parametrize("concurrency", [1, 3, 20])
def test_the_ready_jobs_are_always_the_most_urgent(q, concurrency):
    q.configure("default", group_concurrency=concurrency)
    dice, waiting, running = random.Random(concurrency), {}, []
    for _ in range(150):
        priority, step = dice.randint(-3, 3), dice.random()
        if step < 0.5:
            pushed = q.push_many(dice.choice([1, 1, 4]), group_key="g", priority=priority)
            waiting |= dict.fromkeys(pushed, priority)
        elif step < 0.75:
            claimed = q.claim(2)
            running += claimed
            waiting = {id: waiting[id] for id in waiting if id not in ids(claimed)}
        elif step < 0.95 and running:
            q.ack_all(running.pop(dice.randrange(len(running))))
        elif running:
            job = running.pop()
            q.release(job.receipt)
            waiting[job.id] = job.priority
        ready = sorted(job.priority for job in q.view("jobs", state="ready"))
        assert ready == sorted(waiting.values())[: concurrency - len(running)]
