"""Cancels, timeouts and signals end a handler with all that it has started."""

import os
import signal

import pytest

from harness import wait_until
from pg_test.program.support import GATED, await_sleeping_claim, await_state, sh

pytestmark = pytest.mark.preload_only

#: Notes four processes: itself, a child, one in another session, and an orphan deaf to SIGTERM.
FAMILY = f"""
    waiter='{GATED}'
    sh -c "$waiter" &
    setsid sh -c "$waiter" &
    (setsid sh -c "trap '' TERM; $waiter" &)
    {GATED}
"""


def test_a_cancel_stops_the_handler_and_its_children(q, work, folder):
    job = q.push()
    work("--lease=1s", "--grace=200ms", *sh(FAMILY))
    folder.await_lines("pids", 4)
    q.cancel(job)
    folder.await_deaths()
    assert q.state(job) == "cancelled"

    folder.open_gate()
    await_state(q, q.push(), "gone")


def test_a_handler_gets_sigterm_and_time_to_clean_up(q, work, folder):
    job = q.push()
    script = f"trap 'sleep 0.2; echo yes >cleaned; exit' TERM; {GATED}"
    work("--lease=1s", "--grace=1h", *sh(script))
    folder.await_lines("pids")
    q.cancel(job)
    folder.await_lines("cleaned")


def test_the_jobs_timeout_stops_the_handler(q, work, folder):
    job = q.push_job(timeout="700 ms", max_attempts=1)
    work("--once", "--grace=100ms", *sh(FAMILY)).finish()
    assert folder.living() == []
    await_state(q, job, "dead")
    assert q.job(job).error == "timed out"


def test_the_workers_timeout_fails_a_handler_that_then_exits_0(q, work):
    job = q.push(max_attempts=1)
    script = f"trap 'echo stopped >&2; exit 0' TERM; {GATED}"
    work("--once", "--timeout=1s", *sh(script)).finish()
    state, _, error = q.outcome(job)
    assert state == "dead" and error.startswith("timed out after 1s") and error.endswith("stopped")


def test_what_a_handler_leaves_behind_is_ended(q, work, folder):
    job = q.push()
    script = f"setsid sh -c '{GATED}' & until [ -e pids ]; do sleep 0.01; done; echo 7"
    work("--once", "--result", *sh(script)).finish()
    assert folder.living() == []
    assert q.outcome(job) == ("done", 7, None)


def test_handlers_do_not_outlive_a_killed_worker(q, work, folder):
    jobs = q.push_many(2)
    worker = work("-j2", "--lease=1s", *sh(FAMILY))
    folder.await_lines("pids", 8)
    os.killpg(worker.process.pid, signal.SIGKILL)
    folder.await_deaths()

    work("--", "true")
    for job in jobs:
        await_state(q, job, "gone")


def test_a_handler_does_not_outlive_its_killed_supervisor(q, work, folder):
    job = q.push(max_attempts=1)
    work("--once", *sh(f"echo $$ >pids; kill -9 $PPID; {GATED}")).finish()
    folder.await_deaths()
    assert q.outcome(job) == ("dead", None, "killed with its supervisor")


def test_a_handler_that_has_frozen_its_supervisor_is_stopped_too(q, work, folder):
    job = q.push(max_attempts=1)
    work("--once", "--timeout=300ms", "--grace=0s", *sh("echo $$ >pids; kill -STOP 0")).finish()
    folder.await_deaths()
    assert q.state(job) == "dead"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_jobs_finish_and_releases_the_rest(q, work, folder, number):
    jobs = q.push_many(6)
    worker = work("-j2", "--prefetch=2", *sh(GATED))
    folder.await_lines("pids", 2)
    assert q.count("running") == 4
    os.killpg(worker.process.pid, number)  # As a terminal does.
    wait_until(lambda: q.count("running") == 2)
    folder.open_gate()
    worker.finish()
    assert q.states(*jobs) == ["gone"] * 2 + ["ready"] * 4
    assert {job.attempt for job in q.claim(4)} == {1}


def test_a_second_signal_stops_at_once_and_releases_the_jobs(q, work, folder):
    job = q.push(max_attempts=1)
    worker = work("--grace=1h", *sh(FAMILY))
    folder.await_lines("pids", 4)
    worker.drain().process.terminate()
    worker.finish()
    assert folder.living() == []
    assert (q.state(job), q.take().attempt) == ("ready", 1)


def test_a_signal_cancels_a_waiting_claim(q, work, cluster):
    def cancels():
        return cluster.log().count("canceling statement due to user request")

    before = cancels()
    worker = work("--", "true")
    await_sleeping_claim(q)
    worker.drain().finish()
    assert cancels() > before
