"""queue_result with `wait` returns as soon as the job finishes, and not before."""

import pytest
from psycopg.types.json import Jsonb

from pg_test.concurrency.backends import PATIENCE
from pg_test.concurrency.waiters import assert_woken, sleeping_result

ENDINGS = {
    "ack": (lambda c, job: c.ack(job.receipt, Jsonb(42)), ("done", 42, None)),
    "ack_that_deletes": (lambda c, job: c.ack(job.receipt), ("gone", None, None)),
    "batch_ack": (lambda c, job: c.ack_all(job), ("gone", None, None)),
    "last_failure": (lambda c, job: c.fail(job.receipt, "why"), ("dead", None, "why")),
    "cancel": (lambda c, job: c.cancel(job.id), ("cancelled", None, None)),
    "delete": (lambda c, job: c.delete(job.id), ("gone", None, None)),
    "purge": (lambda c, job: c.purge(c.queue, "all"), ("gone", None, None)),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_caller_is_woken_by(clients, ending):
    worker, *callers = everyone = clients(4)
    finish, expected = ENDINGS[ending]

    def scenario():
        job = worker.start_job(max_attempts=1)
        results = [sleeping_result(worker, caller, job.id) for caller in callers]
        finish(worker, job)
        assert [result.result(PATIENCE) for result in results] == [expected] * 3

    assert_woken(everyone, scenario)


def test_a_caller_is_woken_by_a_cancellation_that_cascades(clients):
    other, caller = both = clients(2)

    def scenario():
        first = other.push()
        result = sleeping_result(other, caller, other.push(queue="next", depends_on=[first]))
        other.cancel(first)
        assert result.result(PATIENCE)[0] == "cancelled"

    assert_woken(both, scenario)


def test_retries_and_undone_acks_do_not_end_the_wait(clients):
    worker, caller = clients(2)
    result = sleeping_result(worker, caller, worker.push())
    [job] = worker.claim()
    worker.fail(job.receipt, "first try", retry_in="0")
    [job] = worker.claim()
    worker.begin()
    worker.ack(job.receipt, Jsonb("undone"))
    worker.rollback()
    worker.ack(job.receipt, Jsonb("kept"))
    assert result.result(PATIENCE)[:2] == ("done", "kept")


def test_a_wait_that_runs_out_tells_the_state_at_its_end(clients):
    [client] = clients(1)
    id = client.push(delay="100 ms")
    assert client.outcome(id, wait="200 ms") == ("ready", None, None)


def test_many_callers_share_one_execution(clients):
    worker, *callers = clients(9)
    worker.configure(worker.queue, dedupe_for="1 hour")

    def ask(caller):
        return caller.outcome(caller.push(dedupe_key="question"), wait=f"{PATIENCE} s")

    answers = [caller.background.submit(ask, caller) for caller in callers]
    [job] = worker.claim(10, wait=f"{PATIENCE} s")
    worker.ack(job.receipt, Jsonb(42))
    assert [answer.result(PATIENCE) for answer in answers] == [("done", 42, None)] * 8
    assert worker.claim() == []
