"""queue_next: an ack and a claim in one call, which sees its own transaction's work."""

import pytest
from psycopg.errors import ObjectNotInPrerequisiteState, QueryCanceled

from harness import Queue, wait_until
from harness.client import ids


def drain(q, **options):
    """The payloads of each call, until one comes back empty."""
    calls, jobs = [], []
    while jobs := q.next(*jobs, **options):
        calls.append([job.payload for job in jobs])
    return calls


@pytest.fixture(params=["a commit each", "one transaction", "a savepoint each"])
def worker(request, q, monkeypatch):
    """Whatever a test does with it happens in that way."""
    if request.param != "a commit each":
        q.begin()
    if request.param == "a savepoint each":
        plain = q.next

        def in_a_savepoint(*args, **options):
            for end in ["ROLLBACK TO call; RELEASE call", "RELEASE call"]:
                q.run("SAVEPOINT call")
                jobs = plain(*args, **options)
                q.run(end)
            return jobs

        monkeypatch.setattr(q, "next", in_a_savepoint)
    yield q
    if request.param != "a commit each":
        q.commit()
    for table in ["edge", "leftover"]:
        q.await_chores(lambda t=table: q.count() or not q.run(f"SELECT FROM queue_ext.{t}"))


def test_it_acks_and_then_claims(q):
    pushed = q.push_many(3, priority=2, group_key=None)
    [row] = q.call("next", "w").fetchall()
    assert (row.id, row.payload, row.attempt, row.priority) == (pushed[0], 0, 1, 2)
    assert (row.headers, row.checkpoints) == (None, None)
    rest = q.next(row, row, n=5)
    assert ids(rest) == pushed[1:]
    assert q.states(*pushed) == ["gone", "running", "running"]
    q.push()
    assert q.next(*rest, n=0) == []
    assert q.count() == q.count("ready") == 1


def test_its_ack_keeps_jobs_and_sends_replies_as_any_other(q):
    q.configure("default", keep_done="1 h")
    job = q.start_job(reply_to="replies")
    (reply,) = q.next(job, then_queues=["replies"])
    assert (q.state(job.id), reply.payload["id"]) == ("done", job.id)


def test_a_stale_receipt_is_ignored_or_undoes_the_whole_call(q):
    q.push_many(3)
    stale, live = q.claim(2)
    q.ack_all(stale)
    with pytest.raises(ObjectNotInPrerequisiteState, match="1 of the 2 receipts"):
        q.next(stale, live, if_stale="error")
    assert (q.count("running"), q.count("ready")) == (1, 1)
    assert len(q.next(stale, live)) == q.count() == 1


@pytest.mark.parametrize("limit", ["concurrency", "worker_concurrency"])
def test_the_slot_that_it_frees_is_its_to_take(worker, limit):
    worker.configure("default", **{limit: 2})
    worker.push_many(5)
    assert drain(worker, n=9) == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize("table", ["as installed", "with a constraint"])
def test_it_sleeps_only_if_it_acked_nothing_and_then_holds_no_lock(q, connect, table):
    if table == "with a constraint":
        q.run("ALTER TABLE queue_ext.job ADD CHECK (true)")
    job, other = q.start_job(), Queue(connect())
    q.run("SET statement_timeout = '20 s'")
    assert q.next(job, wait="60 s") == []

    waiting = q.background.submit(q.next, job, wait="60 s")
    asleep = """SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event_type = 'Extension'
                AND pid NOT IN (SELECT pid FROM pg_locks WHERE relation IS NOT NULL AND pid = %s)"""
    wait_until(lambda: other.run(asleep, q.pid, q.pid), timeout=10)
    pushed = other.push()
    assert ids(waiting.result()) == [pushed]


@pytest.mark.parametrize("waits_for", ["the row", "the index"])
def test_it_does_not_sleep_with_the_locks_of_an_ack_that_lost_a_race(q, connect, waits_for):
    """Held up at the index, it has tried the job, and then finds its receipt stale."""
    job, rival = q.start_job(), Queue(connect())
    rival.begin()
    rival.cancel(job.id)
    if waits_for == "the index":
        rival.run("ALTER INDEX queue_ext.job_pkey SET TABLESPACE pg_default")
    q.run("SET statement_timeout = '20 s'")
    call = q.background.submit(q.next, job, wait="60 s")
    rival.await_blocked(q)
    rival.commit()
    assert call.result() == []


def test_a_timeout_in_its_wait_leaves_nothing_behind(q):
    q.run("SET statement_timeout = '20 ms'")
    with pytest.raises(QueryCanceled):
        q.next(wait="10 s")
    q.run("RESET statement_timeout")
    q.push("found", group_key="g")
    assert drain(q) == [["found"]]


@pytest.mark.parametrize(("turns", "n", "sizes"), [(1, 9, [1] * 300), (20, 99, [20] * 15)])
def test_a_group_drains_at_one_call_a_turn(worker, turns, n, sizes):
    worker.configure("default", group_concurrency=turns)
    worker.push_many(300, group_key="g")
    calls = drain(worker, n=n)
    assert [len(call) for call in calls] == sizes
    assert [payload for call in calls for payload in call] == list(range(300))


def test_a_group_with_more_turns_than_a_call_takes_gives_them_all(worker):
    worker.configure("default", group_concurrency=30)
    worker.push_many(40, group_key="g")
    held = [job for _ in range(9) for job in worker.next(n=4)]
    assert [job.payload for job in held] == list(range(30))
    assert [job.payload for job in worker.next(*held[:3], n=9)] == [30, 31, 32]


def test_an_ack_that_is_rolled_back_frees_no_turn_though_a_nested_call_saw_it(q):
    q.configure("default", group_concurrency=20)
    q.begin()
    q.push_many(40, group_key="g")
    held = q.next(n=40)
    q.run("SAVEPOINT the_ack")
    q.ack_all(held[0])
    q.run("SAVEPOINT the_call")
    assert len(q.next(n=40)) == 1
    q.run("ROLLBACK TO the_ack")
    assert q.next(n=40) == []
    q.commit()
    assert (q.count("running"), q.count("ready")) == (20, 0)


def test_the_next_job_of_a_group_goes_by_its_priority(worker):
    worker.push_many(["first", "second"], group_key="g", priority=-1)
    worker.push("plain")
    worker.push("elsewhere", queue="other", group_key="g")
    assert drain(worker, then_queues=["other"]) == [["first"], ["second"], ["plain"], ["elsewhere"]]


def test_a_failure_lets_a_loose_group_go_on_and_holds_up_a_strict_one(worker):
    for order, following in [("loose", [[1]]), ("strict", [])]:
        worker.queue = order
        worker.configure(order, group_order=order)
        worker.push_many(2, group_key="g")
        worker.fail(worker.next()[0].receipt, retry_in="1 h")
        assert drain(worker) == following


def test_dependents_run_once_all_that_they_need_is_done(worker):
    parts = worker.push_many(["a"] * 40)
    join = worker.push("join", depends_on=parts, priority=-1)
    worker.push_many(["x", "y"], depends_on=[join], group_key="g")
    assert drain(worker, n=13) == [["a"] * 13] * 3 + [["a"], ["join"], ["x"], ["y"]]


def test_a_wide_fan_out_is_handed_out_over_several_calls(q):
    q.begin()
    q.push_many(1500, depends_on=[q.push(-1)])
    assert sorted(it for call in drain(q, n=200) for it in call) == list(range(-1, 1500))
    q.rollback()
    assert q.count() == 0


@pytest.mark.parametrize("fate", ["cancel", "delete", "dead"])
def test_a_dependent_is_not_released_past_a_job_that_was_not_done(worker, fate):
    good, bad = worker.push("good"), worker.push("bad", queue="other")
    worker.push("dependent", depends_on=[good, bad])
    if fate == "dead":
        worker.fail(worker.take(queue="other").receipt, outcome="dead")
    else:
        worker.call(fate, bad)
    assert drain(worker) == [["good"]]


@pytest.mark.plain_only
def test_nor_past_a_deletion_that_has_yet_to_be_settled(q):
    good, bad = q.push("good"), q.push("bad", queue="other")
    dependent = q.push("dependent", depends_on=[good, bad])
    job = q.take()
    q.run(f"BEGIN; SELECT queue_delete({bad}); PREPARE TRANSACTION 'deletion'")
    q.run("COMMIT PREPARED 'deletion'")
    assert q.next(job) == []
    q.await_chores(lambda: q.state(dependent) == "cancelled")


@pytest.mark.parametrize("end", ["COMMIT", "PREPARE", "ROLLBACK", "ROLLBACK TO early; COMMIT"])
def test_others_go_on_from_wherever_the_transaction_has_left_a_group(q, connect, end):
    other = Queue(connect())
    q.push_many(3, group_key="g")
    q.begin()
    q.push_many([3, 4], group_key="g")
    first = q.next()
    q.run("SAVEPOINT early")
    (job,) = q.next(*q.next(*first))
    assert job.payload == 2
    other.push(5, group_key="g")
    assert other.claim() == []
    q.ack_all(job)
    if end == "PREPARE":
        q.run("PREPARE TRANSACTION 'early'")
        end = "COMMIT PREPARED 'early'"
    q.run(end)

    if "early; COMMIT" in end:
        other.ack_all(*first)
    expected = {"ROLLBACK": [0, 1, 2, 5], "ROLLBACK TO early; COMMIT": [1, 2, 3, 4, 5]}
    assert drain(other) == [[payload] for payload in expected.get(end, [3, 4, 5])]


def test_a_push_that_commits_meanwhile_gets_its_turn_at_the_commit(q, connect):
    q.configure("default", group_concurrency=2)
    q.begin()
    q.push(group_key="g")
    assert len(q.next()) == 1
    late = Queue(connect()).push(group_key="g")
    q.commit()
    assert q.state(late) == "ready"


def test_a_push_that_commits_meanwhile_does_not_take_the_turn_that_it_gave(q, connect):
    q.begin()
    q.push(group_key="g")
    assert len(q.next()) == 1
    other = Queue(connect())
    other.push(group_key="g")
    assert other.claim() == []
    q.commit()


def test_a_setting_that_changes_after_the_call_holds_at_the_commit(q, connect):
    q.configure("default", group_concurrency=2)
    q.push_many(2)
    q.begin()
    pushed = q.push_many(2, group_key="g")
    q.next(n=2)
    assert q.states(*pushed) == ["ready", "ready"]
    Queue(connect()).configure("default", group_concurrency=1)
    q.commit()
    assert q.states(*pushed) == ["ready", "blocked"]


def test_a_blocked_job_takes_a_turn_of_its_strict_group_but_no_place_in_the_call(worker):
    worker.configure("default", group_concurrency=2)
    worker.push("blocked", group_key="g", depends_on=[worker.push(queue="other")])
    worker.push("free", group_key="g")
    assert drain(worker) == [["free"]]


def test_dependents_in_another_queue_do_not_hide_one_in_its_own(q):
    q.begin()
    first = q.push("first")
    q.push_many(2000, queue="other", depends_on=[first])
    q.push("last", depends_on=[first])
    assert drain(q) == [["first"], ["last"]]


def test_delayed_jobs_that_a_loose_group_forgot_hold_it_up_once_it_is_strict(q):
    q.configure("default", group_order="loose")
    q.push(group_key="g")
    q.work()
    q.begin()
    q.push_many(40, group_key="g", delay="1 h")
    q.run("SELECT queue_push('0', queue => 'other') FROM generate_series(1, 100)")
    q.push_many(2, group_key="g")
    (job,) = q.next()
    q.run("PREPARE TRANSACTION 'loose'")
    q.run("COMMIT PREPARED 'loose'")
    q.maintain()
    q.configure("default", group_order="strict")
    assert q.next(job) == []


def test_one_transaction_gives_turns_in_a_bounded_number_of_groups(q):
    q.begin()
    q.run("SELECT queue_push('0', group_key => i::text) FROM generate_series(1, 1000) i")
    assert len(q.next(n=1000)) == 256
    assert (
        q.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = %s", q.pid)
        == 256
    )
    q.commit()
    assert len(q.next(n=1000)) == 1000 - 256


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_a_test_can_run_its_jobs_in_a_transaction_that_it_rolls_back(q, level):
    q.run(f"BEGIN ISOLATION LEVEL {level}")
    first, _ = q.push_many(["a", "b"], group_key="g")
    q.push("c", depends_on=[first], priority=-1)
    assert drain(q) == [["a"], ["c"], ["b"]]
    q.rollback()
    assert q.count() == 0
