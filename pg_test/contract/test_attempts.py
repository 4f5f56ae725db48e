"""Leases that end, retries that back off, and the record that both leave."""

from datetime import datetime, timedelta

import pytest

from harness import wait_until

SECOND = timedelta(seconds=1)


def take_and_outlive(q, **options):
    job = q.take(lease="20 ms", wait="30 s", **options)
    q.outlive(job.lease_until)
    return job


def assert_backs_off(q, job, full):
    before = q.now()
    assert q.fail(job.receipt) == "retry"
    after = q.now()
    due = q.job(job.id).run_at
    assert before + 0.8 * full <= due <= after + full
    return (due - before) / full


def test_an_old_receipt_cannot_touch_the_same_workers_new_claim(q):
    q.push()
    old = take_and_outlive(q)
    new = q.take(wait="30 s")
    untouched = q.job(new.id)
    assert (q.ack(old.receipt), q.ack_many([old.receipt])) == (False, 0)
    assert q.fail(old.receipt, outcome="dead") == "stale"
    assert (q.extend(old.receipt, "1 h"), q.release(old.receipt)) == (False, False)
    assert q.job(new.id) == untouched
    assert q.ack(new.receipt)


@pytest.mark.parametrize(
    ("function", "arguments", "answer", "state"),
    [
        ("ack", ["1"], True, "done"),
        ("fail", ["why", "1 h"], "retry", "scheduled"),
        ("extend", ["1 h"], True, "running"),
        ("release", ["1 h"], True, "scheduled"),
    ],
)
def test_a_receipt_holds_after_its_lease_until_the_next_claim(
    q, function, arguments, answer, state
):
    q.push()
    job = take_and_outlive(q)
    q.await_chores(lambda: q.job(job.id).errors)
    assert getattr(q, function)(job.receipt, *arguments) == answer
    assert q.states(job.id) == [state]
    assert q.claim() == []


def test_a_job_that_kills_its_worker_gets_its_attempts_and_no_more(q):
    q.configure("default", backoff="1 h")
    job_id = q.push(max_attempts=3, reply_to="replies")
    assert [take_and_outlive(q, worker=f"w{n}").attempt for n in (1, 2, 3)] == [1, 2, 3]

    def dead():
        assert q.claim() == []
        return q.states(job_id) == ["dead"]

    wait_until(dead)
    job = q.job(job_id)
    assert [(e["attempt"], e["worker"]) for e in job.errors] == [(1, "w1"), (2, "w2"), (3, "w3")]
    assert all("lease" in entry["error"] for entry in job.errors)
    assert [reply.payload["state"] for reply in q.claim(9, queue="replies")] == ["dead"]


def test_leases_end_when_nobody_claims(q):
    again, last = q.push(), q.push(max_attempts=1)
    q.claim(2, lease="20 ms")
    q.await_chores(lambda: q.states(again, last) == ["ready", "dead"])
    assert q.view("workers") == []


def test_extend_counts_from_now_and_can_shorten(q):
    q.push_many(2)
    cut, kept = q.take(lease="1 h"), q.take(lease="50 ms")
    before = q.now()
    assert q.extend(kept.receipt, "60 s")
    assert before <= q.job(kept.id).lease_until - 60 * SECOND <= q.now()
    q.outlive(kept.lease_until)
    assert q.extend(cut.receipt, "1 ms")
    assert q.claim_ids(wait="30 s") == [cut.id]


def test_an_expired_job_whose_key_was_taken_over_comes_back_with_the_rest(q):
    ids = [q.push(), q.push(dedupe_key="k"), q.push()]
    jobs = q.claim(3)
    ids.append(q.push(dedupe_key="k", on_duplicate="replace"))
    assert all(q.extend(job.receipt, "1 ms") for job in jobs)
    q.await_chores(lambda: q.depth() == 4)
    assert sorted(q.claim_ids()) == ids
    assert q.push(dedupe_key="k") == ids[-1]


def test_backoff_doubles_up_to_the_cap(q):
    q.configure("default", backoff="100 s", max_backoff="1000 s")
    job_id = q.push()
    for seconds in (100, 200, 400, 800, 1000, 1000):
        assert_backs_off(q, q.take(), seconds * SECOND)
        assert q.retry(job_id)


def test_backoff_is_spread_at_random(q):
    q.configure("default", backoff="1 h")
    q.push_many(50)
    shares = [assert_backs_off(q, job, 3600 * SECOND) for job in q.claim(50)]
    assert max(shares) - min(shares) > 0.1


@pytest.mark.parametrize(("backoff", "cap"), [("1 us", 3600), ("100 years", 3600), ("0", 0)])
def test_backoff_does_not_overflow_after_very_many_attempts(q, backoff, cap):
    q.configure("default", backoff=backoff, max_attempts=2**31 - 1)
    q.push()
    q.db.execute(
        """DO $$ BEGIN FOR attempt IN 1..70 LOOP
               PERFORM queue_fail(receipt, retry_in => '0') FROM queue_claim('w'); COMMIT;
           END LOOP; END $$"""
    )
    job = q.take()
    assert job.attempt == 71
    if cap:
        assert_backs_off(q, job, cap * SECOND)
    else:
        q.fail(job.receipt)
        assert q.states(job.id) == ["ready"]


def test_retry_in_is_exact_and_not_capped(q):
    q.push()
    job = q.take()
    before = q.now()
    q.fail(job.receipt, retry_in="48 hours")
    assert before <= q.job(job.id).run_at - timedelta(hours=48) <= q.now()


def test_errors_keeps_the_last_ten(q):
    job_id = q.push()
    assert (q.job(job_id).error, q.job(job_id).errors) == (None, [])
    start = q.now()
    for n in range(1, 13):
        q.fail(q.take(worker=f"w{n}").receipt, f"error {n}", "0")
    job = q.job(job_id)
    times = [datetime.fromisoformat(entry.pop("at")) for entry in job.errors]
    assert [start, *times] == sorted([*times, start])
    assert times[-1] <= q.now()
    assert job.errors == [
        {"attempt": n, "worker": f"w{n}", "error": f"error {n}"} for n in range(3, 13)
    ]
    assert job.error == "error 12"


def test_a_lost_lease_is_recorded_once_and_spoils_no_later_success(q):
    job_id = q.push(reply_to="replies")
    take_and_outlive(q)
    job = q.take(wait="30 s")
    q.ack(job.receipt, "1")
    assert [entry["attempt"] for entry in q.job(job_id).errors] == [1]
    assert q.outcome(job_id) == ("done", 1, q.job(job_id).error)
    reply = q.take(queue="replies").payload
    assert (reply["success"], reply["error"]) == (True, None)


def test_a_changed_max_attempts_holds_for_queued_jobs_without_their_own(q):
    q.push()
    q.push(max_attempts=5)
    q.configure("default", max_attempts=1)
    jobs = q.claim(2)
    assert [job.max_attempts for job in jobs] == [1, 5]
    assert [q.fail(job.receipt) for job in jobs] == ["dead", "retry"]


def test_a_receipt_from_before_a_revival_stays_stale(q):
    job_id = q.push()
    old = q.take()
    assert q.cancel(job_id)
    assert q.retry(job_id)
    assert not q.ack(old.receipt)
    assert q.take().attempt == old.attempt
    assert not q.ack(old.receipt)


def test_the_receipt_of_a_rolled_back_claim_never_holds(q):
    q.push()
    with q.db.transaction(force_rollback=True):
        undone = q.take()
    assert not q.ack(undone.receipt)
    q.take()
    assert not q.ack(undone.receipt)


def test_expire_worker_also_voids_receipts_whose_lease_had_ended(q):
    q.push()
    job = take_and_outlive(q)
    q.await_chores(lambda: q.job(job.id).errors)
    q.expire_worker("w")
    assert not q.ack(job.receipt)
