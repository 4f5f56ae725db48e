"""What `queue_jobs` says of a job's latest attempt, and of why it is not running."""

import pytest


def reasons(q):
    return [job.waiting_for for job in q.view("jobs", queue="default")]


def test_the_start_and_worker_of_the_latest_attempt_stay(q):
    def latest():
        job = q.job(job_id)
        return job.started_at, job.last_worker

    job_id = q.push()
    assert latest() == (None, None)
    ends = {
        "failing": lambda job: q.fail(job.receipt, retry_in="0"),
        "lapsing": lambda job: q.extend(job.receipt, "1 us"),
        "releasing": lambda job: q.release(job.receipt),
        "acking": lambda job: q.ack(job.receipt, "1"),
    }
    for worker, end in ends.items():
        before = q.now()
        job = q.await_job(worker=worker)
        running = latest()
        assert before < running[0] < q.now() and running[1] == worker
        end(job)
        assert latest() == running


def test_a_job_waits_for_its_group_or_a_dependency_or_nothing(q):
    head, _ = q.push_many(2, group_key="g")
    q.push(depends_on=[head], group_key="h")
    q.push(delay="1 h")
    q.cancel(q.push())
    assert reasons(q) == [None, "group", "dependency", None, None]
    q.pause("default")
    assert reasons(q) == ["paused", "group", "dependency", None, None]


@pytest.mark.parametrize("is_set_late", [False, True])
def test_it_waits_for_a_slot_while_all_are_taken(q, is_set_late):
    q.push_many(3)
    if not is_set_late:
        q.configure("default", concurrency=2)
    first = q.take()
    assert reasons(q) == [None] * 3
    q.take()
    q.configure("default", concurrency=2)
    q.push(queue="other")
    assert reasons(q) == [None, None, "concurrency"]
    assert q.view("jobs", queue="other")[0].waiting_for is None
    q.ack(first.receipt)
    assert reasons(q) == [None, None]


def test_it_waits_for_the_rate_while_no_token_is_left(q):
    q.configure("default", rate_limit=2, rate_period="1 year")
    q.push_many(3)
    q.work()
    assert reasons(q) == [None, None]
    q.work()
    assert reasons(q) == ["rate"]
    q.configure("default", rate_period="1 us")
    assert reasons(q) == [None]
