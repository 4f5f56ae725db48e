"""examples/worker.py: waiting, lease renewal, reconnection and SIGTERM."""

import os
import signal
from contextlib import nullcontext

import pytest

from harness import Cluster, wait_until
from pg_test.examples.support import Program, small_pool, wait_for_drain

# The example's Worker, with a handler that holds each job until the test presses Enter.
GATED = """
from datetime import timedelta
from worker import Worker

def handle(job):
    print("started", job.payload)
    input()
    return job.payload

Worker("gated", handle, lease=timedelta(seconds=3)).run()
"""

PATIENT = GATED.replace("seconds=3", "seconds=300")

MISBEHAVING = r"""
from worker import PermanentError, Worker

def handle(job):
    if job.payload == "bad text":
        raise ValueError("a\0b\udcff")
    if job.payload == "hopeless":
        raise PermanentError("no")
    return {"not JSON": {1}, "not jsonb": "\0"}.get(job.payload, "fine")

Worker("q", handle).run()
"""

JOBS = "SELECT payload, state, attempt FROM queue_jobs ORDER BY id"
ITS_CONNECTION = """
    FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
      AND pid <> pg_backend_pid()
"""


def test_it_sleeps_in_the_claim_and_stops_when_idle(q, start):
    worker = start("python", "worker.py")
    claiming = f"SELECT {ITS_CONNECTION} AND wait_event_type = 'Extension'"
    wait_until(lambda: q.run(claiming), message="a waiting claim")

    job = q.push({"name": "world"}, queue="greetings")
    _, result, _ = q.outcome(job, wait="30 s")
    assert result == {"greeting": "Hello, world"}

    worker.process.terminate()
    assert worker.finish() == ""


def test_a_long_job_and_those_behind_it_keep_their_leases(q, start):
    q.push_many([1, 2, 3], queue="gated")
    worker = start("python", "-c", GATED)
    worker.expect("started 1")
    first_lease_end = q.value("SELECT max(lease_until) FROM queue_jobs")

    def rival_tried_past_the_first_lease():
        past = q.value("SELECT clock_timestamp() > %s + interval '1.1 s'", first_lease_end)
        assert q.claim(3, "rival", queue="gated") == []
        return past

    wait_until(rival_tried_past_the_first_lease, interval=0.1)
    for _ in range(3):
        worker.press_enter()
    wait_for_drain(q)
    assert q.run(JOBS) == [(1, "done", 1), (2, "done", 1), (3, "done", 1)]


def test_jobs_without_a_result_are_acked_before_a_slow_one_ends_and_at_a_stop(q, start):
    q.push_many([1, 2], queue="gated")
    worker = start("python", "-c", PATIENT.replace("return job.payload", ""))
    worker.press_enter()
    worker.expect("started 2")
    wait_until(lambda: q.count() == 1, message="the first ack")
    worker.process.terminate()
    worker.press_enter()
    worker.finish()
    assert q.count() == 0


@pytest.mark.parametrize("disconnected", [False, True])
def test_sigterm_releases_unstarted_jobs_and_finishes_the_one_in_hand(q, start, disconnected):
    q.push_many([1, 2, 3], queue="gated")
    worker = start("python", "-c", PATIENT)
    worker.expect("started 1")
    assert q.count("running") == 3
    if disconnected:
        assert q.value(f"SELECT pg_terminate_backend(pid, 30000) {ITS_CONNECTION}")

    worker.process.terminate()
    wait_until(lambda: q.count("ready") == 2, message="the release")
    worker.press_enter()
    assert worker.finish().count("started") == 1
    assert q.run(JOBS) == [(1, "done", 1), (2, "ready", 0), (3, "ready", 0)]


@pytest.mark.parametrize("in_front", [nullcontext, small_pool], ids=["direct", "pooled"])
def test_it_rides_out_a_server_restart_in_mid_job(in_front):
    with Cluster() as cluster, in_front(cluster) as endpoint:
        dbname = cluster.create_database()
        with cluster.client(dbname) as q:
            q.push(1, queue="gated")
        with Program(endpoint.env(dbname), "python", "-c", PATIENT) as worker:
            worker.expect("started 1")
            cluster.stop()
            worker.press_enter()
            if endpoint is cluster:
                worker.expect("no connection")
            else:  # The pooler holds the ack until the server is back.
                wait_until(lambda: "connect failed" in endpoint.log(), message="the ack")
            cluster.start()
            with cluster.client(dbname) as q:
                q.push(2, queue="gated")
                worker.press_enter()
                wait_for_drain(q)
                assert q.run(JOBS) == [(1, "done", 1), (2, "done", 1)]


@pytest.mark.preload_only
def test_it_rides_out_a_pooler_restart_in_mid_job(q, cluster, dbname):
    q.push_many([1, 2], queue="gated")
    with (
        small_pool(cluster) as pooler,
        Program(pooler.env(dbname), "python", "-c", PATIENT) as worker,
    ):
        worker.expect("started 1")
        os.kill(pooler.pid, signal.SIGTERM)
        wait_until(lambda: not pooler.running, message="the pooler to stop")
        worker.press_enter()
        worker.expect("no connection")
        pooler.start()
        worker.press_enter()
        wait_for_drain(q)
    assert q.run(JOBS) == [(1, "done", 1), (2, "done", 1)]


@pytest.mark.preload_only
def test_a_bad_job_fails_and_the_worker_lives_on(q, start):
    q.configure("q", max_attempts=2, backoff="1 ms")
    q.push_many(["bad text", "hopeless", "not JSON", "not jsonb", "good"], queue="q")
    start("python", "-c", MISBEHAVING)
    wait_for_drain(q)
    assert q.run(JOBS) == [
        ("bad text", "dead", 2),
        ("hopeless", "dead", 1),
        ("not JSON", "dead", 2),
        ("not jsonb", "dead", 2),
        ("good", "done", 1),
    ]
    assert q.value("SELECT error FROM queue_jobs ORDER BY id LIMIT 1") == "ValueError: ab?"
