"""examples/call_pool: PHP workers make outgoing calls, and a handler gets each outcome."""

import pytest

from harness import wait_until
from pg_test.examples.support import wait_for_drain


@pytest.fixture
def push(start, web):
    def push_call(path, *options):
        return int(start("php", "call_pool/push.php", web.url(path), *options).finish())

    return push_call


def test_calls_wait_for_a_worker_then_go_by_priority_and_time(q, start, web, push):
    later = push("/200/later", "-9", "3600")
    push("/200/low", "5")
    push("/200/normal")
    push("/200/urgent", "-5")
    assert (q.count("ready"), q.count("scheduled"), web.paths()) == (3, 1, [])
    due_in = "SELECT round(extract(epoch FROM run_at - pushed_at)) FROM queue_jobs WHERE id = %s"
    assert q.value(due_in, later) == 3600

    start("php", "call_pool/worker.php", "caller")
    wait_until(lambda: q.count("done") == 3)
    push("/200/soon", "0", "0.3")
    wait_until(lambda: q.count("done") == 4)
    assert web.paths() == ["/200/urgent", "/200/normal", "/200/low", "/200/soon"]


def test_the_handler_gets_successes_and_final_failures(q, start, web, push):
    q.configure("calls", backoff="10 ms")
    handler = start("php", "call_pool/handler.php", "handler")
    for name in ("caller-1", "caller-2", "caller-3"):
        start("php", "call_pool/worker.php", name)

    good, binary, bad = push("/200/hello"), push("/200/binary"), push("/503/down")
    wait_for_drain(q)
    assert sorted(handler.output().splitlines()) == [
        f"call {good} answered 200: hello",
        f"call {binary} answered 200: ab\N{REPLACEMENT CHARACTER}",
        f"call {bad} is dead: HTTP 503",
    ]
    assert sorted(web.paths()) == ["/200/binary", "/200/hello", *["/503/down"] * 3]


def test_a_restarted_worker_recovers_the_job_it_crashed_on(q, start, web, push):
    job = push("/200/slow")
    crashing = start("php", "call_pool/worker.php", "caller")
    wait_until(web.paths, message="the call")
    crashing.kill()
    web.hurry.set()
    assert q.value("SELECT lease_until > now() + '4 min' FROM queue_jobs WHERE id = %s", job)

    start("php", "call_pool/worker.php", "caller")
    assert q.outcome(job, wait="30 s")[0] == "done"
    assert q.job(job).attempt == 2
