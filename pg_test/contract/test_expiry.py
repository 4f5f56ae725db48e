"""A job past its expiry is never handed out, and is soon cancelled."""

import pytest

from harness import wait_until

EXPIRED = ("cancelled", None, "expired")
SOON = "400 ms"


def await_expiry(q, job_id):
    q.await_chores(lambda: q.state(job_id) == "cancelled")
    assert q.outcome(job_id) == EXPIRED


def start(q, **options):
    """Returns a running job that has expired since its claim."""

    def try_once():
        q.push_job(expires_in=SOON, **options)
        return q.claim(lease="1 h")

    (job,) = wait_until(try_once)
    q.outlive(q.job(job.id).expires_at)
    return job


def test_a_claim_passes_over_it_and_spends_no_token(q):
    q.configure("default", rate_limit=2, rate_period="1 year")
    q.begin()
    expired = [q.push_job(expires_at="epoch"), q.push_job(expires_in="0")]
    fresh = [q.push_job(expires_in="1 h"), q.push()]
    assert q.depth() == 2
    assert q.claim_ids(2) == fresh
    q.commit()
    for job_id in expired:
        await_expiry(q, job_id)
        assert q.job(job_id).attempt == 0


@pytest.mark.parametrize("how", ["ready", "delayed", "paused", "dependent", "parked", "asleep"])
def test_it_is_cancelled_wherever_it_waits(q, how):
    q.configure("loose", group_order="loose")
    q.pause("paused")
    options = {
        "ready": {},
        "delayed": {"delay": "1 h"},
        "paused": {"queue": "paused"},
        "dependent": {"depends_on": [q.push(queue="other")]},
        "parked": {"queue": "strict", "group_key": "g"},
        "asleep": {"queue": "loose", "group_key": "g", "delay": "1 h"},
    }
    q.push(queue="strict", group_key="g")
    job_id = q.push_job(expires_in="50 ms", **options[how])
    await_expiry(q, job_id)
    assert q.job(job_id).finished_at >= q.job(job_id).expires_at


def test_what_follows_a_cancel_follows_an_expiry(q):
    with q.db.transaction():
        head = q.push_job(expires_in="0", group_key="g", reply_to="replies")
        behind = q.push(group_key="g")
        doomed = q.push(queue="other", depends_on=[head])
    await_expiry(q, head)
    q.await_chores(lambda: q.states(behind, doomed) == ["ready", "cancelled"])
    reply = q.take(queue="replies").payload
    assert (reply["state"], reply["error"]) == ("cancelled", "expired")


@pytest.mark.plain_only
def test_without_a_worker_claims_alone_get_a_group_past_it(q):
    head, behind = q.push_job(expires_in="0", group_key="g"), q.push(group_key="g")
    assert q.claim(wait="20 s") == []
    assert (q.outcome(head), q.claim_ids()) == (EXPIRED, [behind])


def test_a_running_attempt_may_finish(q):
    job = start(q)
    q.maintain()
    assert q.await_heartbeat(job) == ["held"]
    assert q.ack(job.receipt, "1")
    assert q.state(job.id) == "done"


HANDED_BACK = {
    "fail": lambda q, job: q.fail(job.receipt, retry_in="0"),
    "release": lambda q, job: q.release(job.receipt),
    "await": lambda q, job: q.wait_for(job, "go"),
    "lapse": lambda q, job: q.extend(job.receipt, "1 us"),
}


@pytest.mark.parametrize("how", HANDED_BACK)
def test_but_it_is_the_last(q, how):
    job = start(q)
    HANDED_BACK[how](q, job)
    assert q.claim() == q.next() == []
    await_expiry(q, job.id)
    assert q.job(job.id).run_at is not None


def test_retry_clears_only_an_expiry_that_has_passed(q):
    passed, ahead = q.push_job(expires_in="0"), q.push_job(expires_in="1 h")
    await_expiry(q, passed)
    q.cancel(ahead)
    end = q.job(ahead).expires_at
    assert q.retry_many([passed, ahead]) == 2
    assert [job.expires_at for job in q.view("jobs")] == [None, end]
    assert q.claim_ids() == [passed, ahead]


@pytest.mark.parametrize("on_duplicate", ["keep", "replace"])
def test_it_answers_for_no_dedupe_key(q, on_duplicate):
    q.begin()
    expired = q.push_job(expires_in="0", dedupe_key="k")
    [(fresh, added)] = q.push_jobs({"dedupe_key": "k", "on_duplicate": on_duplicate})
    assert (added, q.claim_ids(), q.job(expired).dedupe_key) == (True, [fresh], None)


@pytest.mark.plain_only
def test_health_reports_an_expiry_that_nobody_acts_on(q):
    q.push_job(expires_in="0")
    assert q.health()["backlog"]
    q.run("UPDATE queue_ext.job SET indexed_expiry = indexed_expiry - interval '1 min'")
    assert not q.health()["backlog"]
    q.maintain()
    assert q.health()["backlog"]


@pytest.mark.plain_only
def test_a_lease_that_was_ended_is_not_renewed_after_it(q):
    job = start(q)
    q.run("UPDATE queue_ext.job SET lease_until = NULL")  # As if it was put back in time.
    assert (q.heartbeat(job), q.extend(job.receipt, "1 h")) == (["cancelled"], False)
    assert q.state(job.id) == "ready"
