"""A job suspends itself until a signal or a deadline. `pg_test/isolation` has the races."""

from datetime import timedelta

import pytest

from harness import Queue, wait_until

SUSPENDED, TIMED_OUT = ("suspended", None), ("timed_out", None)


def suspend(q, timeout=None, **options):
    job = q.start_job(**options)
    assert q.wait_for(job, "go", timeout) == SUSPENDED
    return job


def test_an_await_hands_the_job_back_until_its_signal(q):
    job = suspend(q, max_attempts=1)
    stored = q.job(job.id)
    assert (stored.state, stored.attempt, stored.errors) == ("blocked", 0, [])
    assert (stored.waiting_for, stored.awaiting) == ("signal", "go")
    assert stored.awaiting_until is stored.run_at is stored.worker is None
    assert (q.state(job.id), q.claim(), q.depth(), q.retry(job.id)) == ("blocked", [], 0, False)
    assert (q.wait_for(job, "go"), q.ack(job.receipt)) == (("stale", None), False)
    (stats,) = q.view("stats")
    assert (stats.blocked, stats.oldest_ready_age) == (1, None)

    assert q.signal(job.id, "another name")
    assert q.claim() == []
    assert q.signal(job.id, "go", {"by": "me"})
    assert (q.job(job.id).state, q.job(job.id).awaiting) == ("ready", None)
    (job,) = q.next()
    assert (job.attempt, job.checkpoints) == (1, {"another name": True, "go": {"by": "me"}})
    assert q.wait_for(job, "go") == ("ready", {"by": "me"})
    assert q.ack(job.receipt)


@pytest.mark.parametrize("state", ["scheduled", "blocked", "ready", "running"])
def test_an_early_signal_is_kept_and_changes_nothing_else(q, state):
    q.push(queue="other")
    needed = q.take(queue="other")
    options = {"scheduled": {"delay": "1 h"}, "blocked": {"depends_on": [needed.id]}}
    job_id = q.push(**options.get(state, {}))
    running = q.claim() if state == "running" else []
    before = q.job(job_id)
    assert q.value("SELECT queue_signal(%s, 'go')", job_id)
    assert (q.job(job_id), q.checkpoints(job_id)) == (before, {"go": None})

    q.ack(needed.receipt)
    q.retry(job_id)
    job = running[0] if running else q.await_job()
    assert q.run("SELECT status, value::text FROM queue_await(%s, 'go')", job.receipt) == [
        ("ready", "null")
    ]


def test_a_name_is_set_once_and_only_for_an_unfinished_job(q):
    q.push_many(4)
    running, done, dead, gone = q.claim(4)
    q.checkpoint(running, "step", 1)
    q.ack(done.receipt, "1")
    q.fail(dead.receipt, outcome="dead")
    q.ack(gone.receipt)
    answers = [
        q.signal(running.id, name, value) for name, value in [("a", 1), ("a", 2), ("step", 2)]
    ]
    assert (answers, q.checkpoints(running.id)) == ([True, False, False], {"a": 1, "step": 1})
    assert q.wait_for(running, "step") == ("ready", 1)
    assert [q.signal(job_id, "a") for job_id in [done.id, dead.id, gone.id, -1]] == [False] * 4
    assert q.value("SELECT count(*) FROM queue_ext.checkpoint") == 2


def test_the_deadline_wins_for_good(q):
    job = suspend(q, "30 ms")
    for _ in range(2):
        job = q.await_job(wait="20 s")
        assert (job.checkpoints, q.signal(job.id, "go")) == (None, False)
        assert q.wait_for(job, "go", "1 h") == q.wait_for(job, "go") == TIMED_OUT
        assert (q.checkpoints(job.id), q.job(job.id).awaiting) == ({}, None)
        q.fail(job.receipt, retry_in="0")


@pytest.mark.parametrize("timeout", ["1 h", None])
def test_the_first_committed_await_fixes_the_deadline(q, timeout):
    job = q.start_job()
    with q.db.transaction(force_rollback=True):
        q.wait_for(job, "go", "0")
    q.wait_for(job, "go", timeout)
    deadline = q.job(job.id).awaiting_until
    assert deadline is None if timeout is None else deadline - q.now() > timedelta(minutes=50)
    assert q.cancel(job.id)
    assert q.job(job.id).awaiting is None
    assert q.retry(job.id)
    assert q.wait_for(q.take(), "go", "0") == SUSPENDED
    assert (q.state(job.id), q.job(job.id).awaiting_until) == ("blocked", deadline)


def test_a_suspended_job_holds_no_slot(q):
    q.configure("default", concurrency=1)
    suspended, running = suspend(q), q.start_job()
    q.signal(suspended.id, "go")
    assert (q.claim(), q.job(suspended.id).waiting_for) == ([], "concurrency")
    assert [job.id for job in q.next(running)] == [suspended.id]


def test_it_keeps_its_turn_in_a_strict_group(q):
    job, behind = suspend(q, group_key="g"), q.push(group_key="g")
    assert q.claim() == []
    q.signal(job.id, "go")
    (again,) = q.next(n=9)
    assert (again.id, [it.id for it in q.next(again)]) == (job.id, [behind])


@pytest.mark.parametrize("woken_by", ["signal", "deadline"])
@pytest.mark.parametrize("count", [1, 40])
def test_in_a_loose_group_it_lets_others_pass_and_then_waits_for_a_turn(q, woken_by, count):
    q.configure("default", group_order="loose")
    others = [suspend(q, group_key="g") for _ in range(count - 1)]
    with q.db.transaction():
        first, passing = q.push_many(2, group_key="g")
        q.wait_for(q.await_job(), "go", "1 s" if woken_by == "deadline" else None)
        running = q.await_job()
    assert running.id == passing
    if woken_by == "signal":
        q.signal(first, "go")
    wait_until(lambda: q.job(first).waiting_for == "group")
    assert q.claim() == []
    q.ack(running.receipt)
    assert q.await_job().id == first
    assert q.purge("default", "blocked") == len(others)


def test_one_transaction_can_run_a_whole_workflow(q):
    q.begin()
    job_id = q.push()
    q.signal(job_id, "early")
    (job,) = q.next()
    assert (job.checkpoints, q.wait_for(job, "go")) == ({"early": True}, SUSPENDED)
    with q.db.transaction(force_rollback=True):
        q.signal(job_id, "go", "undone")
    assert q.next() == []
    q.signal(job_id, "go", "kept")
    (job,) = q.next()
    assert (q.wait_for(job, "go"), q.next(job)) == (("ready", "kept"), [])
    q.commit()
    assert q.value("SELECT count(*) FROM queue_ext.checkpoint") == 0


def test_a_signal_wakes_a_waiting_claim(q, connect):
    job, worker = suspend(q), Queue(connect())
    woken = worker.background.submit(worker.next, wait="50 s")
    wait_until(
        lambda: q.run(
            "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event_type = 'Extension'",
            worker.pid,
        )
    )
    q.signal(job.id, "go")
    assert [it.id for it in woken.result(timeout=30)] == [job.id]


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("older", ["await", "signal"])
def test_an_older_snapshot_hides_neither_from_the_other(q, connect, level, older):
    job, old = q.start_job(), Queue(connect())
    old.run(f"BEGIN ISOLATION LEVEL {level}; SELECT count(*) FROM queue_jobs")
    if older == "await":
        q.signal(job.id, "go")
        assert old.wait_for(job, "go") == ("ready", True)
    else:
        q.wait_for(job, "go")
        assert old.signal(job.id, "go")
    old.commit()
    assert q.state(job.id) == ("running" if older == "await" else "ready")


@pytest.mark.parametrize("first", ["await", "signal"])
def test_both_may_be_prepared(q, connect, first):
    job, signaller = q.start_job(), Queue(connect())
    name = q.db.info.dbname
    q.begin()
    signaller.begin()
    assert (signaller.signal(job.id, "go"), q.wait_for(job, "go")) == (True, SUSPENDED)
    q.run(f"PREPARE TRANSACTION '{name} await'")
    signaller.run(f"PREPARE TRANSACTION '{name} signal'")
    for part in sorted(["await", "signal"], key=lambda it: it != first):
        q.run(f"COMMIT PREPARED '{name} {part}'")
    assert q.await_job().checkpoints == {"go": True}


@pytest.mark.parametrize("count", [700, 11_000])
def test_one_transaction_signals_more_jobs_than_a_commit_settles(q, count):
    q.push_many(2 * count)
    q.run("SELECT count(queue_signal(id, 'go')) FROM queue_jobs WHERE id % 2 = 0")
    claim = "SELECT count(*), count(checkpoints) FROM queue_next('w', 10000)"
    totals = [0, 0]

    def claim_more():
        totals[:] = map(sum, zip(totals, *q.run(claim), strict=True))
        return totals[0] == 2 * count

    wait_until(claim_more, timeout=60)
    assert totals[1] == count
    q.purge("default", "all")
    q.await_chores(lambda: not q.run("SELECT FROM queue_ext.checkpoint LIMIT 1"))


def test_a_signal_to_a_job_that_stays_locked_ends_nobodys_wait(q, connect):
    q.push()
    worker = Queue(connect())
    worker.begin()
    assert q.signal(worker.take().id, "go")
    began = q.now()
    assert q.claim(queue="other", wait="400 ms") == []
    assert q.now() - began >= timedelta(milliseconds=400)


def test_a_waiting_claim_gets_a_job_whose_signal_was_left_over(q, connect):
    job, other = suspend(q), Queue(connect())
    with other.db.transaction(force_rollback=True):
        other.cancel(job.id)
        assert q.signal(job.id, "go")
    assert job.id in q.claim_ids(wait="20 s") + q.claim_ids()
