"""A job that cannot be written is set aside and reported, and the others go on."""

import psycopg
import pytest

from harness import Queue, ids, wait_until

MARKED_DEAD, PASSED_OVER = "marked dead", "passed over"

#: What a user's trigger refuses. A job that was not about to end is passed over either way.
either_way = pytest.mark.parametrize("when", ["new.shelf <> 'x'", "true"])


def refuse(q, job, when="true", event="UPDATE", action="RAISE 'not this one'"):
    q.run(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; END $$;
        CREATE TRIGGER refuse BEFORE {event} ON queue_ext.job FOR EACH ROW
        WHEN (old.id = {job} AND {when}) EXECUTE FUNCTION refuse()
    """)


def chores(q):
    return q.run("SELECT ok, detail FROM queue_health() WHERE name = 'chores'")[0]


def assert_reported(q, job, fate, cause="not this one"):
    ok, detail = chores(q)
    assert not ok
    assert detail.startswith(f"job {job} could not be written and was {fate}: "), detail
    assert cause in detail
    if fate == MARKED_DEAD:
        state, _, error = q.outcome(job)
        assert (state, error.startswith("set aside: "), cause in error) == ("dead", True, True)


@pytest.fixture
def keep_worker_out(q, dbname):
    """So that a claim meets the lapsed jobs first. The worker does not visit templates."""

    def keep_out():
        q.run(f"ALTER DATABASE {dbname} IS_TEMPLATE true")
        visits = "SELECT FROM pg_stat_activity WHERE datname = %s AND backend_type ~ 'queue_ext'"
        wait_until(lambda: not q.run(visits, dbname))

    yield keep_out
    q.run(f"ALTER DATABASE {dbname} IS_TEMPLATE false")


def eventually(q, condition):
    is_template = "SELECT datistemplate FROM pg_database WHERE datname = current_database()"
    by_hand = not q.health()["preload"] or q.value(is_template)

    def check():
        if by_hand:
            q.maintain()
        return condition()

    return wait_until(check)


def start(q, lease="1 ms"):
    """Claims all jobs without reading their payloads."""
    q.run("SELECT id FROM queue_claim('gone', 100, lease => %s)", lease)


def outlive_leases(q):
    q.outlive(q.value("SELECT max(lease_until) FROM queue_ext.job"))


def recover(q, job):
    """The operator removes the cause. Returns the job once it is claimed."""
    q.run("DROP TRIGGER refuse ON queue_ext.job")
    (claimed,) = eventually(q, lambda: q.claim(10))
    assert claimed.id == job
    assert chores(q)[0]
    return claimed


def push_too_deep_to_quote(q):
    """A connection with a larger stack can store what the others cannot put into a reply."""
    q.run("SET max_stack_depth = '6MB'")
    job = q.value("""SELECT queue_push((repeat('[', 20000) || repeat(']', 20000))::jsonb,
                                       reply_to => 'replies', max_attempts => 1)""")
    q.run("RESET max_stack_depth")
    return job


def push_with_refused_reply(q):
    q.run("""ALTER TABLE queue_ext.job
             ADD CONSTRAINT no_such_reply CHECK (payload -> 'payload' <> '"bad"')""")
    return q.push("bad", reply_to="replies", max_attempts=1)


def push_with_odd_errors(q):
    job = q.push(reply_to="replies", max_attempts=1)
    q.run("""UPDATE queue_ext.job SET errors = '{"by": "hand"}' WHERE id = %s""", job)
    return job


CAUSES = {
    "stack depth limit exceeded": push_too_deep_to_quote,
    "no_such_reply": push_with_refused_reply,
    "cannot get array length": push_with_odd_errors,
}


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("by", ["chores", "claim", "limited claim", "expire_worker"])
def test_a_last_attempt_ends_though_its_reply_or_its_error_cannot_be_built(
    q, cause, by, keep_worker_out
):
    if by == "limited claim":
        q.configure("default", concurrency=13)
    if by != "chores":
        keep_worker_out()
    others = q.push_many(6, reply_to="replies", max_attempts=1)
    bad = CAUSES[cause](q)
    others += q.push_many(6, reply_to="replies", max_attempts=1)
    start(q)
    if by != "chores":
        outlive_leases(q)
    if by == "expire_worker":
        assert q.expire_worker("gone") == 13
    elif by != "chores":
        fresh = q.push()
        assert q.claim_ids(13, lease="1 h") == [fresh]
    if by == "chores":
        eventually(q, lambda: q.count("dead") == 13)
    assert q.count("dead") == 13

    assert sorted(reply["id"] for reply in q.work(100, queue="replies")) == others
    assert_reported(q, bad, MARKED_DEAD, cause)
    assert q.delete(bad)
    assert chores(q)[0]
    eventually(q, lambda: not q.run("SELECT FROM queue_ext.set_aside"))


def test_errors_that_cannot_be_added_to_are_kept_as_text(q):
    bad = push_with_odd_errors(q)
    start(q)
    eventually(q, lambda: q.count("dead") == 1)
    assert q.job(bad).errors[0] == {"error": '{"by": "hand"}'}


@either_way
@pytest.mark.parametrize("action", ["RAISE 'not this one' USING ERRCODE = 'U0001'", "RETURN NULL"])
def test_a_claim_hands_out_the_next_job_in_place_of_a_lapsed_one_that_is_refused(
    q, when, action, keep_worker_out
):
    keep_worker_out()
    first, bad, *lapsed = q.push_many(4)
    start(q)
    waiting = q.push_many(["a", "b"])
    refuse(q, bad, when, action=action)
    outlive_leases(q)
    jobs = q.claim(4, lease="1 h")
    assert [(job.id, job.attempt, job.payload) for job in jobs] == [
        (first, 2, 0),
        (lapsed[0], 2, 2),
        (lapsed[1], 2, 3),
        (waiting[0], 1, "a"),
    ]
    q.ack_all(*jobs)
    assert q.work(10) == ["b"]
    assert_reported(q, bad, PASSED_OVER, "skipped" if action == "RETURN NULL" else "not this one")
    recover(q, bad)


@pytest.mark.parametrize("action", ["RAISE 'not this one'", "RETURN NULL"])
def test_a_claim_hands_out_the_next_job_in_place_of_a_waiting_one_that_is_refused(q, action):
    first, bad, third, last = q.push_many(4)
    refuse(q, bad, action=action)
    jobs = q.claim(2, lease="1 h")
    assert [(job.id, job.attempt, job.payload) for job in jobs] == [(first, 1, 0), (third, 1, 2)]
    assert q.job(first).errors == []
    assert q.claim_ids() == [last]
    assert_reported(q, bad, PASSED_OVER, "skipped" if action == "RETURN NULL" else "not this one")
    assert recover(q, bad).attempt == 1


@either_way
def test_a_refused_job_does_not_keep_the_only_slot(q, when, keep_worker_out):
    q.configure("default", concurrency=1)
    keep_worker_out()
    bad, *_ = q.push_many(3)
    job = q.take(lease="1 ms")
    refuse(q, bad, when)
    q.outlive(job.lease_until)
    assert q.work(10) == [1]
    assert not q.extend(job.receipt, "1 h")
    assert q.work(10) == [2]
    assert_reported(q, bad, PASSED_OVER)
    recover(q, bad)


@either_way
def test_the_chores_put_back_the_other_lapsed_jobs(q, when):
    with q.db.transaction():
        pushed = q.push_many(30)
        bad = pushed.pop(12)
        start(q)
        refuse(q, bad, when)
    leased = "SELECT id FROM queue_ext.job WHERE lease_until IS NOT NULL AND id <> %s"
    eventually(q, lambda: not q.column(leased, bad))
    assert_reported(q, bad, PASSED_OVER)
    assert sorted(q.claim_ids()) == pushed
    recover(q, bad)


def test_a_job_that_is_passed_over_is_not_tried_at_every_claim(q):
    q.run("CREATE SEQUENCE tries")
    with q.db.transaction():
        bad = q.start_job().id
        q.run("UPDATE queue_ext.job SET lease_until = now()")
        refuse(q, bad, action="PERFORM nextval('public.tries'); RAISE 'not this one'")
        q.maintain()
        q.run("UPDATE queue_ext.set_aside SET retry_at = now() + '1 h'")
    tries = q.value("SELECT last_value FROM tries")
    for _ in range(3):
        q.push()
        assert q.work(10) == ["job"]
        assert q.maintain()["leases_expired"] == 0
    assert q.claim(wait="100 ms") == []
    assert q.value("SELECT last_value FROM tries") == tries


@either_way
def test_an_ack_commits_though_one_dependent_cannot_be_released(q, when):
    job = q.start_job()
    before, bad, after = q.push_many(3, depends_on=[job.id])
    refuse(q, bad, when)
    q.ack_all(job)
    assert q.claim_ids() == [before, after]
    assert_reported(q, bad, PASSED_OVER)
    recover(q, bad)


def test_a_cancel_commits_though_one_dependents_reply_is_refused(q):
    q.run("""ALTER TABLE queue_ext.job
             ADD CONSTRAINT no_such_reply CHECK (payload -> 'payload' <> '"bad"')""")
    job = q.push()
    dependents = q.push_many([1, "bad", 3], depends_on=[job], reply_to="replies")
    assert q.cancel(job)
    assert q.states(*dependents) == ["cancelled", "dead", "cancelled"]
    assert sorted(reply["payload"] for reply in q.work(10, queue="replies")) == [1, 3]
    assert_reported(q, dependents[1], MARKED_DEAD, "no_such_reply")


def test_a_dependent_that_is_passed_over_is_cancelled_later(q):
    job = q.push()
    bad, other = q.push_many(2, depends_on=[job])
    refuse(q, bad)
    assert q.delete(job)
    assert q.states(bad, other) == ["blocked", "cancelled"]
    assert_reported(q, bad, PASSED_OVER)
    q.run("DROP TRIGGER refuse ON queue_ext.job")
    eventually(q, lambda: q.state(bad) == "cancelled")
    assert chores(q)[0]


@either_way
def test_an_ack_commits_though_its_groups_next_job_cannot_have_its_turn(q, when):
    _, bad, last = q.push_many(3, group_key="g")
    _, elsewhere = q.push_many(2, group_key="h")
    refuse(q, bad, when)
    q.ack_all(*q.claim(10))
    assert_reported(q, bad, PASSED_OVER)

    # A job that is passed over keeps its place in its group's order.
    expected = [elsewhere]
    eventually(q, lambda: q.count("ready") == len(expected))
    jobs = q.claim(10)
    assert sorted(ids(jobs)) == expected
    q.ack_all(*jobs)
    q.ack_all(recover(q, bad))
    assert q.claim_ids() == [last]


@either_way
def test_the_other_delayed_jobs_of_loose_groups_wake(q, when):
    q.configure("default", group_order="loose")
    with q.db.transaction():
        bad, other = (q.push(group_key=key, delay="500 ms") for key in "gh")
        refuse(q, bad, f"old.shelf = 's' AND {when}")
    eventually(q, lambda: q.state(other) == "ready")
    assert q.claim_ids() == [other]
    assert_reported(q, bad, PASSED_OVER)
    recover(q, bad)


def test_a_deferred_trigger_refuses_one_dependent_and_not_the_commit(q):
    job = q.start_job()
    bad, other = q.push_many(2, depends_on=[job.id])
    q.run(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN RAISE 'not this one'; END $$;
        CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON queue_ext.job INITIALLY DEFERRED
        FOR EACH ROW WHEN (old.id = {bad} AND old.shelf = 'b') EXECUTE FUNCTION refuse()
    """)
    q.ack_all(job)
    assert q.claim_ids() == [other]
    assert_reported(q, bad, PASSED_OVER)
    recover(q, bad)


@pytest.mark.parametrize("timing", ["", "INITIALLY DEFERRED"])
def test_retention_passes_over_a_job_that_a_foreign_key_holds(q, timing):
    q.run(f"CREATE TABLE note (job bigint REFERENCES queue_ext.job {timing})")
    pushed = q.push_many(20)
    q.run("INSERT INTO note VALUES (%s)", pushed[3])
    for job in pushed:
        q.cancel(job)
    q.configure("default", keep_results="1 ms")
    eventually(q, lambda: q.count() == 1)
    assert q.state(pushed[3]) == "cancelled"
    assert_reported(q, pushed[3], PASSED_OVER, "note_job_fkey")
    q.run("DELETE FROM note")
    eventually(q, lambda: q.count() == 0)
    assert chores(q)[0]


def test_retention_keeps_a_job_that_was_set_aside(q):
    q.configure("default", keep_dead="1 ms")
    bad = push_with_refused_reply(q)
    other = q.push(max_attempts=1)
    start(q)
    eventually(q, lambda: q.state(other) == "gone")
    q.maintain()
    assert_reported(q, bad, MARKED_DEAD, "no_such_reply")


def test_a_job_that_cannot_move_to_its_bucket_is_still_claimed(q):
    bad, *others = pushed = q.push_many(4)
    refuse(q, bad, "new.bucket <> old.bucket")
    q.configure("default", buckets=8)
    eventually(q, lambda: [q.job(job).bucket for job in others] == [job % 8 for job in others])
    assert_reported(q, bad, PASSED_OVER)
    assert sorted(q.claim_ids()) == pushed
    assert chores(q)[0]


@pytest.mark.preload_only
def test_a_running_job_whose_lease_cannot_be_indexed_goes_on_running(q):
    bad, other = q.push_many(2)
    refuse(q, bad, "new.shelf = 'r'")
    jobs = q.claim(2, lease="1 h")
    wait_until(lambda: q.column("SELECT id FROM queue_ext.job WHERE shelf = 'r'") == [other])
    assert_reported(q, bad, PASSED_OVER)
    q.ack_all(*jobs)
    assert chores(q)[0]


@pytest.mark.plain_only
@pytest.mark.parametrize(
    "code", ["08001", "57014", "55P03", "40P01", "40001", "57P01", "53100", "58030"]
)
def test_what_is_not_the_jobs_fault_sets_nothing_aside(q, code):
    job = q.push()
    start(q)
    outlive_leases(q)
    refuse(q, job, "new.shelf <> 'x'", action=f"RAISE SQLSTATE '{code}'")
    for call in [q.maintain, q.claim]:
        with pytest.raises(psycopg.Error) as raised:
            call()
        assert raised.value.sqlstate == code
    assert chores(q)[0]
    q.run("DROP TRIGGER refuse ON queue_ext.job")
    assert q.claim_ids() == [job]


def test_a_rollback_gives_back_the_jobs_of_a_claim_that_set_one_aside(q, connect, keep_worker_out):
    keep_worker_out()
    bad, lapsed = q.push_many(2)
    start(q)
    refuse(q, bad, "new.shelf <> 'x'")
    waiting = q.push()
    outlive_leases(q)
    q.begin()
    assert q.claim_ids() == [lapsed, waiting]
    other = Queue(connect())
    assert other.claim() == []
    q.rollback()
    assert sorted(other.claim_ids()) == [lapsed, waiting]


def test_health_names_the_first_jobs_and_counts_the_rest(q):
    job = q.start_job()
    dependents = q.push_many(8, depends_on=[job.id])
    q.run("ALTER TABLE queue_ext.job ADD CHECK (depends_on IS NULL OR shelf <> 'q')")
    q.ack_all(job)
    detail = chores(q)[1]
    assert [f"job {job} " in detail for job in dependents] == [True] * 5 + [False] * 3
    assert "; 3 more are set aside" in detail


def test_turns_and_releases_take_no_savepoint_where_nothing_can_refuse_them(q):
    job = q.start_job(group_key="g")
    q.push(group_key="g")
    q.push(depends_on=[job.id])
    with q.db.transaction():
        q.ack_all(job)
        xid = q.value("SELECT pg_current_xact_id()::xid::text")
    assert q.column("SELECT xmin::text FROM queue_ext.job WHERE shelf = 'q'") == [xid, xid]


def test_the_chores_get_past_more_refused_jobs_than_fit_a_batch(q):
    with q.db.transaction():
        q.push_many(1500, max_attempts=1)
        q.claim(1500, lease="1 ms")
        q.run("""ALTER TABLE queue_ext.job
                 ADD CHECK (queue <> 'default' OR shelf NOT IN ('x', 'r')) NOT VALID""")
        other = q.abandon_last_attempt()
    eventually(q, lambda: q.state(other) == "dead")
    eventually(q, lambda: q.value("SELECT count(*) FROM queue_ext.set_aside") == 1500)
    assert "; at least 995 more are set aside" in chores(q)[1]


def test_a_job_that_was_marked_dead_can_be_retried_once_the_cause_is_gone(q):
    bad = push_with_refused_reply(q)
    start(q)
    eventually(q, lambda: q.state(bad) == "dead")
    q.run("ALTER TABLE queue_ext.job DROP CONSTRAINT no_such_reply")
    assert not chores(q)[0]
    assert q.retry(bad)
    assert q.work() == ["bad"]
    assert chores(q)[0]
