"""A group's own concurrency, rate limit and pause."""

from datetime import timedelta

import pytest
from psycopg.errors import InvalidParameterValue, ProgramLimitExceeded

from harness import Queue, ids, wait_until

#: So long that no token comes back during a test.
YEAR = "1 year"
ORDERS = ["strict", "loose", "priority"]


def configure(q, key="g", **settings):
    return q.configure_group("default", key, **settings)


def reasons(q, *jobs):
    return [(row.state, row.waiting_for) for row in map(q.job, jobs)]


def test_each_setting_falls_back_by_itself(q):
    usual = {"queue": "default", "group_key": "g", "concurrency": 1, "rate_limit": None}
    usual |= {"rate_period": "00:00:01", "paused": False}
    assert (configure(q), q.view("settings"), q.view("groups")) == (usual, [], [])

    configure(q, "", concurrency=3, rate_limit=5, rate_period="1 day", paused=True)
    inherited = usual | {"concurrency": 3, "rate_limit": 5, "rate_period": "1 day", "paused": True}
    assert configure(q) == inherited
    assert configure(q, rate_limit=7) == inherited | {"rate_limit": 7}
    assert configure(q, paused=False) == inherited | {"rate_limit": 7, "paused": False}
    assert configure(q, reset=["rate_limit", "paused"]) == inherited
    everything = ["concurrency", "rate_limit", "rate_period", "paused"]
    assert configure(q, "", reset=everything) == usual | {"group_key": ""}
    assert (configure(q), q.view("groups")) == (usual, [])


def test_the_default_concurrency_is_the_queues_group_concurrency(q):
    q.configure("default", group_concurrency=4)
    assert configure(q, "")["concurrency"] == 4
    configure(q, "", concurrency=2)
    assert q.configure("default")["group_concurrency"] == 2
    assert q.configure("default", reset=["group_concurrency"])["group_concurrency"] == 1
    assert configure(q)["concurrency"] == 1


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"concurrency": 0}, InvalidParameterValue),
        ({"rate_limit": -1}, InvalidParameterValue),
        ({"rate_period": "0"}, InvalidParameterValue),
        ({"reset": ["lease"]}, InvalidParameterValue),
        ({"paused": True, "reset": ["paused"]}, InvalidParameterValue),
        ({"key": "k" * 1025, "paused": True}, ProgramLimitExceeded),
    ],
)
def test_bad_settings_change_nothing(shared_q, settings, error):
    with pytest.raises(error):
        configure(shared_q, **settings)
    assert shared_q.view("groups") == []


@pytest.mark.parametrize("order", ORDERS)
def test_a_groups_concurrency_holds_for_it_alone_and_for_earlier_jobs(q, order):
    q.configure("default", group_order=order)
    big, small = q.push_many(5, group_key="g"), q.push_many(5, group_key="other")
    configure(q, concurrency=4)
    assert q.depth() == 5
    configure(q, concurrency=3)
    assert sorted(q.claim_ids()) == [*big[:3], small[0]]


def test_the_queues_limits_apply_on_top(q):
    q.configure("default", rate_limit=2, rate_period=YEAR)
    configure(q, concurrency=9, rate_limit=3, rate_period=YEAR)
    q.push_many(9, group_key="g")
    assert (len(q.claim(9)), q.claim()) == (2, [])
    q.configure("default", reset=["rate_limit"])
    assert (len(q.claim(9)), q.claim()) == (1, [])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("key", ["g", ""])
def test_a_paused_group_is_blocked_and_delays_no_other(q, order, key):
    q.configure("default", group_order=order, rate_limit=5, rate_period=YEAR)
    configure(q, "other", paused=False)
    early = q.push(group_key="g")
    configure(q, key, paused=True)
    late, other, plain = q.push(group_key="g"), q.push(group_key="other"), q.push()
    assert reasons(q, early, late) == [("blocked", "paused")] * 2
    assert (q.depth(), q.claim_ids()) == (2, [other, plain])
    configure(q, key, paused=False)
    assert [(job.id, job.attempt) for job in q.claim(9)] == [(early, 1)]


@pytest.mark.parametrize("setback", ["fail", "release", "expire_worker"])
def test_a_job_that_comes_back_to_a_paused_group_waits(q, setback):
    job = q.start_job(group_key="g")
    configure(q, paused=True)
    assert q.await_heartbeat(job) == ["held"]
    q.call(setback, "w" if setback == "expire_worker" else job.receipt)
    assert (reasons(q, job.id), q.claim()) == ([("blocked", "paused")], [])
    configure(q, paused=False)
    assert q.claim_ids(wait="30 s") == [job.id]


@pytest.mark.parametrize("report", ["ack", "release", "fail"])
def test_a_lapsed_job_of_a_paused_group_is_not_handed_out_and_its_receipt_holds(q, report):
    q.push(group_key="g")
    job = q.take()
    configure(q, paused=True)
    assert q.extend(job.receipt, "1 ms")
    wait_until(lambda: q.claim() == [] and q.state(job.id) == "blocked")
    assert (q.heartbeat(job), q.extend(job.receipt, "1 h")) == (["busy"], False)
    assert q.call(report, job.receipt).fetchone()[0] in (True, "retry")
    assert (q.claim(), q.state(job.id)) == ([], "gone" if report == "ack" else "blocked")
    configure(q, paused=False)
    assert q.claim_ids(wait="0" if report == "ack" else "30 s") == [job.id] * (report != "ack")


@pytest.mark.parametrize("settings", [{"paused": True}, {"rate_limit": 1, "rate_period": YEAR}])
def test_a_claim_keeps_a_limit_that_its_own_transaction_has_set(q, settings):
    q.configure("default", group_concurrency=3)
    jobs, allowed = q.push_many(3, group_key="g"), settings.get("rate_limit", 0)
    with q.db.transaction():
        configure(q, **settings)
        assert q.claim_ids() == jobs[:allowed]
    assert q.states(*jobs[allowed:]) == ["blocked"] * (3 - allowed)
    configure(q, reset=list(settings))
    assert q.claim_ids() == jobs[allowed:]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("concurrency", [1, 2, 50])
def test_a_group_gets_its_tokens_and_no_more(q, order, concurrency):
    q.configure("default", group_order=order)
    jobs = q.push_many(6, group_key="g")
    configure(q, concurrency=concurrency, rate_limit=3, rate_period=YEAR)
    assert q.depth() == min(concurrency, 3)
    assert [payload for _ in range(5) for payload in q.work(9)] == [0, 1, 2]
    assert reasons(q, *jobs[3:]) == [("blocked", "rate")] * 3
    q.push("other", group_key="other")
    assert q.work(9) == ["other"]
    configure(q, rate_limit=4)
    assert [payload for _ in range(3) for payload in q.work(9)] == [3]


def test_the_default_rate_is_for_each_group_by_itself(q):
    configure(q, "", concurrency=9, rate_limit=2, rate_period=YEAR)
    for key in ["a", "b", None]:
        q.push_many([key] * 3, group_key=key)
    assert q.work(99) == ["a", "a", "b", "b", None, None, None]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("retry_in", ["0", "20 ms"])
def test_each_attempt_takes_a_token(q, order, retry_in):
    q.configure("default", group_order=order)
    configure(q, rate_limit=2, rate_period=YEAR)
    first, _ = q.push(group_key="g"), q.push(group_key="g", delay="1 h")
    for _ in range(2):
        q.fail(q.await_job().receipt, retry_in=retry_in)
    q.outlive(q.job(first).run_at)
    assert (reasons(q, first), q.claim()) == ([("blocked", "rate")], [])


def test_a_claim_that_is_rolled_back_spends_nothing(q):
    configure(q, concurrency=5, rate_limit=2, rate_period=YEAR)
    jobs = q.push_many(5, group_key="g")
    with q.db.transaction(force_rollback=True):
        assert q.claim_ids() == jobs[:2]
    with q.db.transaction():
        assert q.claim_ids(1) == jobs[:1]
        with q.db.transaction(force_rollback=True):
            assert q.claim_ids() == jobs[1:2]
    assert (q.claim_ids(), q.claim()) == (jobs[1:2], [])


def test_a_change_that_is_rolled_back_leaves_no_trace(q):
    job = q.push(group_key="g")
    with q.db.transaction(force_rollback=True):
        configure(q, paused=True)
        assert q.claim() == []
    assert (q.claim_ids(), q.view("groups")[0].paused) == ([job], False)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("concurrency", "limit"), [(1, 1), (3, 1), (100, 2), (200, 70)])
def test_a_throttled_group_drains_in_order_and_never_early(q, order, concurrency, limit):
    q.configure("default", group_order=order)
    step = timedelta(milliseconds=30)
    configure(q, concurrency=concurrency, rate_limit=limit, rate_period=step * limit)
    jobs, claimed, start = q.push_many(limit + 6, group_key="g"), [], q.now()
    while len(claimed) < len(jobs):
        batch = q.claim(999, wait="30 s")
        claimed += ids(batch)
        assert len(claimed) <= limit + (q.now() - start) / step
        if concurrency < 10:
            q.ack_all(*batch)
    assert sorted(claimed) == jobs
    assert concurrency > 1 or claimed == jobs


def test_claims_that_stay_open_do_not_stop_the_tokens(cluster, q, connect):
    configure(q, concurrency=9, rate_limit=1, rate_period="50 ms")
    # Without preload, the second claim has to give the turn itself, and so keeps the group.
    for job in q.push_many(5 if cluster.preload else 2, group_key="g"):
        worker = Queue(connect())
        worker.begin()
        assert worker.claim_ids(wait="10 s") == [job]


def test_lapsed_jobs_do_not_run_again_beyond_a_lowered_concurrency(q):
    configure(q, concurrency=3)
    q.push_many(3, group_key="g")
    jobs = q.claim(3)
    configure(q, concurrency=1)
    q.run("SELECT queue_extend(unnest(%s::text[]), '1 us')", [job.receipt for job in jobs])
    assert (ids(wait_until(lambda: q.claim(9))), q.claim(9)) == ([jobs[0].id], [])


def test_a_claim_keeps_a_concurrency_that_its_own_transaction_has_lowered(q):
    configure(q, concurrency=3)
    jobs = q.push_many(3, group_key="g")
    with q.db.transaction():
        configure(q, concurrency=1)
        claimed = q.claim_ids()
    assert claimed + q.claim_ids() == jobs[:1]


def test_a_claim_takes_back_only_so_many_turns(q):
    configure(q, concurrency=2500)
    q.push_many(2500, group_key="g")
    with q.db.transaction():
        configure(q, paused=True)
        assert (q.claim(), q.count("blocked")) == ([], 1000)
    assert q.count("blocked") == 2500


@pytest.mark.preload_only
def test_nobody_rewrites_a_job_again_and_again_while_the_one_before_it_is_locked(q, connect):
    configure(q, concurrency=2, rate_limit=1, rate_period="200 ms")
    _, locked, last = q.push_many(3, group_key="g")
    running = q.take()
    other = Queue(connect())
    other.begin()
    other.cancel(locked)
    q.outlive(q.now() + timedelta(milliseconds=200))
    q.ack_all(running)
    version = f"SELECT xmin::text FROM queue_ext.job WHERE id = {last}"
    before = q.value(version)
    q.await_worker()
    assert q.value(version) == before


def test_the_job_that_waits_for_a_token_can_be_cancelled(q):
    configure(q, rate_limit=1, rate_period="300 ms")
    _, sleeper, last = q.push_many(3, group_key="g")
    q.work()
    assert q.cancel(sleeper)
    assert q.claim_ids(wait="30 s") == [last]


def test_queue_next_drains_a_throttled_group_in_its_own_transaction(q):
    configure(q, rate_limit=2, rate_period=YEAR)
    with q.db.transaction():
        jobs = q.push_many(3, group_key="g")
        (first,) = q.next()
        (second,) = q.next(first)
        assert ([first.id, second.id], q.next(second)) == (jobs[:2], [])
    assert reasons(q, jobs[2]) == [("blocked", "rate")]


def test_a_suspended_job_outlasts_a_pause(q):
    job = q.start_job(group_key="g")
    q.wait_for(job, "go")
    configure(q, paused=True)
    assert q.signal(job.id, "go")
    assert q.claim() == []
    configure(q, paused=False)
    assert q.await_job().checkpoints == {"go": True}


def test_the_levels_of_groups_go_once_their_buckets_are_full(q):
    configure(q, "", rate_limit=1, rate_period="1 ms")
    configure(q, "slow", rate_period=YEAR)
    for key in ["a", "b", "slow"]:
        q.push(group_key=key)
    q.work(9)
    levels = "SELECT group_key FROM queue_ext.rate"
    by_hand = not q.health()["preload"]
    wait_until(lambda: (not by_hand or q.maintain()) and q.column(levels) == ["slow"], 60)


def test_the_view_has_each_group_with_unfinished_jobs_or_settings(q):
    configure(q, "", concurrency=2, rate_limit=9)
    configure(q, "idle", paused=True, rate_period="1 min")
    q.push(group_key="finished")
    q.work()
    q.push_many(4, group_key="g", run_at=q.now() - timedelta(hours=1))
    q.push(group_key="later", delay="1 h")
    q.push()
    q.claim(1)
    q.push(queue="other", group_key="g")
    rows = {row.group_key: row for row in q.view("groups", queue="default")}
    second, minute = timedelta(seconds=1), timedelta(minutes=1)
    assert {key: (row.waiting, row.running, *row[5:]) for key, row in rows.items()} == {
        "": (0, 0, 2, 9, second, False),
        "idle": (0, 0, 2, 9, minute, True),
        "g": (3, 1, 2, 9, second, False),
        "later": (1, 0, 2, 9, second, False),
    }
    assert rows.pop("g").oldest_waiting_age > 60 * minute
    assert {row.oldest_waiting_age for row in rows.values()} == {None}
    assert q.view("groups", queue="other")[0][5:] == (1, None, second, False)
