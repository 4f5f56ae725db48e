"""Which job answers for a dedupe key, in each state that its holder can be in."""

from datetime import timedelta

import pytest


def holder_in(q, state):
    q.configure("default", dedupe_for="1 h", backoff="1 h")
    options = {"scheduled": {"delay": "1 h"}, "blocked": {"depends_on": [q.push(queue="other")]}}
    holder = q.push("old", dedupe_key="k", **options.get(state, {}))
    match state:
        case "running":
            q.take()
        case "backing off":
            q.fail(q.take().receipt)
        case "done":
            q.ack(q.take().receipt)
        case "dead":
            q.fail(q.take().receipt, outcome="dead")
        case "cancelled":
            q.cancel(holder)
        case "gone":
            q.delete(holder)
    return holder


@pytest.mark.parametrize(
    ("state", "kept", "replaced"),
    [
        ("ready", True, True),
        ("scheduled", True, True),
        ("backing off", True, True),
        ("blocked", True, True),
        ("running", True, False),
        ("done", True, False),
        ("dead", False, False),
        ("cancelled", False, False),
        ("gone", False, False),
    ],
)
def test_keep_and_replace(q, state, kept, replaced):
    holder = holder_in(q, state)
    before = q.view("jobs")
    with q.db.transaction(force_rollback=True):
        assert (q.push("new", priority=5, dedupe_key="k") == holder) == kept
        assert (q.view("jobs") == before) == kept

    job = q.job(q.push("new", priority=5, dedupe_key="k", on_duplicate="replace"))
    assert (job.id == holder) == replaced
    assert (job.payload, job.priority) == ("new", 5)
    assert q.claim_ids() == ([] if state == "blocked" else [job.id])
    assert q.push(dedupe_key="k") == job.id


def test_a_done_job_stops_answering_after_dedupe_for(q):
    q.configure("default", dedupe_for="50 ms")
    done = q.push(dedupe_key="k")
    q.ack(q.take().receipt, "1")
    q.outlive(q.job(done).finished_at + timedelta(milliseconds=50))
    assert q.push(dedupe_key="k") != done
    assert q.states(done) == ["done"]


def test_a_job_that_lost_its_key_retries_and_finishes_without_it(q):
    old = holder_in(q, "ready")
    receipt = q.take().receipt
    new = q.push(delay="1 h", dedupe_key="k", on_duplicate="replace")
    assert q.fail(receipt, retry_in="0") == "retry"
    assert q.push(dedupe_key="k") == new
    assert q.ack(q.take().receipt, "1")
    assert q.push(dedupe_key="k") == new
    assert q.states(old, new) == ["done", "scheduled"]


@pytest.mark.parametrize("state", ["dead", "cancelled"])
def test_a_revived_job_has_its_key_unless_another_took_it(q, state):
    old = holder_in(q, state)
    with q.db.transaction(force_rollback=True):
        assert q.retry(old)
        assert q.push(dedupe_key="k") == old
    new = q.push(dedupe_key="k")
    assert q.retry(old)
    assert (q.job(old).dedupe_key, q.push(dedupe_key="k")) == (None, new)
    assert sorted(q.claim_ids()) == [old, new]


@pytest.mark.parametrize("put_back", [False, True])
def test_a_late_ack_cannot_finish_a_payload_that_its_worker_never_saw(q, put_back):
    q.push("old", dedupe_key="k")
    late = q.take(lease="1 ms")
    q.outlive(late.lease_until)
    if put_back:
        q.maintain()
    q.push("new", dedupe_key="k", on_duplicate="replace")
    q.ack(late.receipt)
    assert [job.payload for job in q.claim(9)] == ["new"]


def test_a_rolled_back_push_leaves_the_key_free(q):
    with q.db.transaction(force_rollback=True):
        q.push("undone", dedupe_key="k")
    assert q.job(q.push("kept", dedupe_key="k")).payload == "kept"


def test_one_statement_may_push_a_key_many_times(q):
    ids = q.column(
        "SELECT queue_push('1', dedupe_key => (n % 3)::text) FROM generate_series(1, 30) n"
    )
    assert ids == q.claim_ids() * 10
