"""What applications and their tools do around the queue."""

from datetime import timedelta

import pytest

from harness import Queue
from pg_test.contract.surface import VIEWS, use_every_feature

TABLES = """SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
            WHERE relnamespace = 'queue_ext'::regnamespace AND relkind = 'r'"""


@pytest.mark.parametrize("restarts_sequences", [False, True])
@pytest.mark.parametrize("how", ["TRUNCATE", "DELETE FROM"])
def test_emptying_every_table_leaves_an_empty_queue_with_the_default_settings(
    q, connect, how, restarts_sequences
):
    cleaner = Queue(connect())
    for _ in range(2):
        assert q.push() and q.take().max_attempts == 20
        q.configure("default", max_attempts=3, concurrency=2)
        q.push_many(40)
        q.push_many([1, 2], queue="turns", group_key="g")
        # The job above is running, and the others move this connection's cursor along.
        for _ in range(35):
            assert len(q.work(9)) == 1
        assert q.work(9, queue="turns") == [1]
        q.pause("default")

        tables = cleaner.value(TABLES)
        for table in [tables] if how == "TRUNCATE" else tables.split(", "):
            cleaner.run(f"{how} {table}")
        if restarts_sequences:
            cleaner.run("ALTER SEQUENCE queue_ext.job_id RESTART")
            cleaner.run("ALTER SEQUENCE queue_ext.limit_seq RESTART")
        assert (q.count(), q.view("settings"), q.claim()) == (0, [], [])
    assert (q.push(queue="first") == 1) == restarts_sequences
    q.work(queue="first")
    use_every_feature(q)


def test_a_queue_that_was_never_configured_has_the_same_settings_as_one_that_was_not_changed(q):
    q.push(queue="a")
    q.configure("b")
    never, unchanged = q.view("settings")
    assert never._replace(queue="b") == unchanged


def test_no_call_changes_the_callers_lastval(q):
    q.run("CREATE TEMPORARY SEQUENCE mine START 777; SELECT nextval('mine')")
    use_every_feature(q)
    assert q.value("SELECT lastval()") == 777


def test_ids_ascend_without_gaps_over_all_connections(q, connect):
    other = Queue(connect())
    pushed = [job for n in range(50) for job in [*q.push_many(n), other.push()]]
    assert pushed == list(range(1, len(pushed) + 1))


def test_the_sequence_is_never_behind_the_ids_that_were_given(q):
    """It is all that a restart or a dump knows of them."""
    for count in [1, 31, 2, 33, 100]:
        assert max(q.push_many(count)) <= q.value("SELECT last_value FROM queue_ext.job_id")


def test_ids_follow_a_sequence_that_an_operator_has_set(q):
    q.push()
    q.run("ALTER SEQUENCE queue_ext.job_id RESTART WITH 5000")
    assert q.push() == 5000
    q.run("SELECT setval('queue_ext.job_id', 9000)")
    assert q.push() == 9001


@pytest.mark.parametrize("group_order", ["strict", "loose"])
def test_the_age_of_a_groups_backlog_shows_from_its_first_job_to_its_last(q, group_order):
    def age():
        return q.view("stats")[0].oldest_ready_age

    q.configure("default", group_order=group_order)
    q.push_many(2, group_key="g", run_at=q.now() - timedelta(hours=3))
    assert age() >= timedelta(hours=3)
    first = q.take()
    assert age() >= timedelta(hours=3)
    q.ack_all(first)
    assert age() >= timedelta(hours=3)
    q.release(q.take().receipt)
    assert age() >= timedelta(hours=3)
    q.fail(q.take().receipt, retry_in="0")
    assert age() < timedelta(hours=1)


def test_waiting_for_a_time_or_a_dependency_does_not_count_as_age(q):
    q.push(group_key="g")
    head = q.take()
    q.push(group_key="g", delay="1 h")
    q.push(group_key="h", run_at="2001-01-01", depends_on=[head.id])
    assert q.view("stats")[0].oldest_ready_age is None
    q.ack_all(head)
    assert q.view("stats")[0].oldest_ready_age < timedelta(hours=1)


def test_a_replaced_job_starts_afresh(q):
    job_id = q.push("old", dedupe_key="k", max_attempts=2)
    q.fail(q.take().receipt, "the old one's error", retry_in="1 h")
    assert q.push("new", dedupe_key="k", on_duplicate="replace") == job_id
    assert (q.job(job_id).attempt, q.job(job_id).errors) == (0, [])
    job = q.take()
    assert (job.payload, job.attempt, q.fail(job.receipt)) == ("new", 1, "retry")


@pytest.mark.parametrize("how", ["cancel", "delete"])
def test_a_job_that_is_cancelled_along_with_another_says_which(q, how):
    innocent, cause = q.push_many(2)
    first = q.push(depends_on=[innocent, cause], reply_to="replies")
    second = q.push(depends_on=[first])
    getattr(q, how)(cause)
    late = q.push(depends_on=[second])
    for job, needs in [(first, cause), (second, first), (late, second)]:
        assert q.outcome(job) == ("cancelled", None, f"dependency {needs} was cancelled or removed")
    assert q.take(queue="replies").payload["error"] == q.job(first).error


@pytest.mark.parametrize("view", VIEWS)
def test_a_users_view_can_be_read_by_a_role_with_no_right_of_ours(q, view):
    q.schedule("s", "@yearly", "1")
    q.push_many(2)
    q.push(dedupe_key="k")
    q.take()
    with q.db.transaction(force_rollback=True):
        q.take(lease="1 ms")
        q.run(f"CREATE VIEW mine AS TABLE queue_{view}; GRANT SELECT ON mine TO pg_monitor")
        rows = len(q.run("TABLE mine"))
        q.run("SET LOCAL ROLE pg_monitor")
        assert len(q.run("TABLE mine")) == rows


def test_a_restart_of_the_ids_that_is_rolled_back_gives_none_twice(q):
    pushed = [q.push() for _ in range(10)]
    with q.db.transaction(force_rollback=True):
        q.run(f"ALTER SEQUENCE queue_ext.job_id RESTART; TRUNCATE {q.value(TABLES)}")
        assert q.push() == 1
    assert q.push() > max(pushed)
