"""`queue_heartbeat` renews many leases, and says which jobs to stop."""

from datetime import timedelta

from harness import Queue


def test_a_row_for_each_receipt_in_order(q):
    q.begin()
    q.push_many(5)
    held, cancelled, acked, deleted, claimed_again = q.claim(5)
    q.cancel(cancelled.id)
    q.ack(acked.receipt, "1")
    q.delete(deleted.id)
    q.release(claimed_again.receipt)
    q.take()
    jobs = [claimed_again, held, deleted, cancelled, held, acked]
    rows = q.call("heartbeat", [job.receipt for job in jobs]).fetchall()
    end = q.job(held.id).lease_until
    assert [row.receipt for row in rows] == [job.receipt for job in jobs]
    assert [row[1:] for row in rows] == [
        ("stale", None),
        ("held", end),
        ("stale", None),
        ("cancelled", None),
        ("held", end),
        ("stale", None),
    ]
    assert end > held.lease_until


def test_no_receipts_give_no_rows(q):
    assert q.heartbeat() == q.call("heartbeat", None).fetchall() == []


def test_each_job_gets_its_queues_lease_unless_one_is_given(q):
    def minutes_left():
        return [
            round((job.lease_until - q.now()) / timedelta(minutes=10)) * 10
            for job in q.view("jobs")
        ]

    jobs = []
    for q.queue in ["60", "120"]:
        q.configure(q.queue, lease=f"{q.queue} min")
        q.push()
        jobs.append(q.take(lease="20 min"))
    assert (q.await_heartbeat(*jobs), minutes_left()) == (["held"] * 2, [60, 120])
    assert (q.await_heartbeat(*jobs, lease="30 min"), minutes_left()) == (["held"] * 2, [30, 30])


def test_it_reports_the_end_that_a_timeout_allows(q):
    q.begin()
    q.push_job(timeout="1 h")
    job = q.take(lease="2 h")
    assert list(q.call("heartbeat", [job.receipt], "3 h")) == [
        (job.receipt, "held", job.lease_until)
    ]


def test_only_the_receipt_that_a_cancel_ended_is_cancelled(q):
    earlier = q.start_job()
    q.release(earlier.receipt)
    job = q.take()
    q.cancel(job.id)
    assert q.heartbeat(earlier, job) == ["stale", "cancelled"]
    q.retry(job.id)
    assert q.heartbeat(earlier, job) == ["stale", "stale"]


def test_a_lapsed_lease_is_renewed_if_the_limit_has_room(q):
    q.configure("default", concurrency=1)
    q.push()
    late = q.take(lease="1 us")
    q.push(priority=-1)
    other = q.await_job()
    assert q.heartbeat(late) == ["busy"]
    q.ack(other.receipt)
    assert (q.await_heartbeat(late), q.state(late.id)) == (["held"], "running")
    q.push()
    assert q.claim() == []


def test_it_renews_the_others_while_one_is_locked(q, connect):
    q.push_many(2)
    locked, free = q.claim(2)
    other = Queue(connect())
    other.begin()
    other.ack(locked.receipt)
    assert (q.heartbeat(locked, free)[0], q.await_heartbeat(free)) == ("busy", ["held"])
    other.commit()
    assert q.heartbeat(locked) == ["stale"]


def test_a_claim_that_has_yet_to_commit_is_busy_and_not_stale(q, connect):
    q.push()
    worker = Queue(connect())
    worker.begin()
    job = worker.take()
    assert q.heartbeat(job) == ["busy"]
    worker.rollback()
    assert q.heartbeat(job) == ["stale"]
