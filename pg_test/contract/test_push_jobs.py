"""`queue_push_jobs`: a batch in which each job has options of its own."""

import itertools
import json
import random
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

INVALID, TOO_BIG = "22023", "54000"


def test_every_option_reaches_the_job(q):
    needed = q.push(queue="other")
    options = {"queue": "q", "priority": -7, "max_attempts": 3, "reply_to": "r", "parent_id": 2**62}
    options |= {"dedupe_key": "k", "group_key": "g", "depends_on": [needed], "headers": {"a": [1]}}
    options |= {"run_at": datetime(2100, 1, 2, tzinfo=UTC), "timeout": timedelta(days=2, seconds=1)}
    options |= {"expires_at": datetime(2101, 1, 2, tzinfo=UTC), "payload": {"to": "a"}}
    [(job_id, added)] = q.push_jobs(options | {"timeout": "2 days 1 s"})
    job = q.job(job_id)._asdict()
    assert added
    assert {key: job[key] for key in options} == options


def test_durations_count_from_the_push_and_times_are_read_in_the_callers_zone(q):
    q.run("SET TimeZone = 'Asia/Tokyo'")
    job = q.job(q.push_job(delay="PT1M", expires_in="1.5 hours"))
    assert job.run_at - job.pushed_at == timedelta(minutes=1)
    assert job.expires_at - job.pushed_at == timedelta(minutes=90)
    assert q.job(q.push_job(run_at="2100-01-01 09:00")).run_at == datetime(2100, 1, 1, tzinfo=UTC)


def test_with_no_options_or_null_ones_it_is_a_plain_push(q):
    keys = "queue priority run_at delay max_attempts reply_to parent_id dedupe_key on_duplicate"
    keys += " group_key depends_on depends_until headers timeout expires_at expires_in"
    q.push()
    q.call("push_jobs", '{"payload": "job"}')
    q.push_jobs(dict.fromkeys(keys.split()))
    jobs = [job._replace(id=0, run_at=0, pushed_at=0) for job in q.view("jobs")]
    assert jobs == [jobs[0]] * 3


@pytest.mark.parametrize("payload", ["null", "1.10", '"é"', "[]", "{}", '[{"a": [1e30, null]}]'])
def test_the_payload_is_the_very_same_jsonb(q, payload):
    q.call("push_jobs", f'[{{"payload": {payload}}}]')
    assert q.value("SELECT payload::text = %s::jsonb::text FROM queue_claim('w')", payload)


def test_a_whole_number_may_be_written_in_any_way(q):
    q.call("push_jobs", '[{"payload": 1, "priority": 2.0}, {"payload": 1, "priority": -1e2}]')
    assert [job.priority for job in q.view("jobs")] == [2, -100]


def test_rows_and_ids_are_in_the_order_of_the_array(q):
    jobs = [{"payload": n, "group_key": "g", "dedupe_key": f"k{-n % 7}.{n}"} for n in range(30)]
    job_ids = [job_id for job_id, _ in q.push_jobs(*jobs)]
    assert job_ids == sorted(job_ids)
    assert [q.job(job_id).payload for job_id in job_ids] == list(range(30))
    assert [q.work(9) for _ in range(30)] == [[n] for n in range(30)]


@pytest.mark.parametrize("seed", range(5))
def test_it_does_what_single_pushes_do(q, seed):
    chance = random.Random(seed)

    def any_job(n):
        job = {"payload": n, "priority": chance.randrange(3)}
        if chance.random() < 0.8:
            job |= {"dedupe_key": str(chance.randrange(12))}
            job |= {"on_duplicate": chance.choice(["keep", "keep", "replace"])}
        return job | ({"group_key": "g"} if chance.random() < 0.2 else {})

    def outcome(queue, push):
        q.queue = queue
        for key in "012345":
            q.push(f"old {key}", dedupe_key=key)
        _, dead, done = q.claim(3)
        q.fail(dead.receipt, outcome="dead")
        q.ack(done.receipt, "1")
        answers = push()
        stored = q.view("jobs", queue=queue)
        place = {job.id: n for n, job in enumerate(stored)}
        return (
            [(place[job_id], added) for job_id, added in answers],
            [(job.payload, job.state, job.priority, job.dedupe_key) for job in stored],
        )

    def push_one(job):
        known = {it.id for it in q.view("jobs")}
        job_id = q.push(**job)
        return job_id, job_id not in known

    jobs = [any_job(n) for n in range(30)]
    together = outcome("together", lambda: q.push_jobs(*jobs))
    assert together == outcome("singly", lambda: [push_one(job) for job in jobs])


def test_the_same_key_in_two_queues_is_two_keys(q):
    rows = q.push_jobs(*({"queue": queue, "dedupe_key": "k"} for queue in "abab"))
    assert rows[2:] == [(job_id, False) for job_id, added in rows[:2] if added]


def test_replace_takes_the_new_headers_timeout_and_expiry(q):
    def options():
        job = q.job(holder)
        return job.headers, job.timeout, job.expires_at, job.started_at, job.last_worker

    holder = q.push_job(dedupe_key="k", headers={"a": 1}, timeout="1 h", expires_in="1 h")
    q.fail(q.take().receipt)
    end = datetime(2100, 1, 1, tzinfo=UTC)
    new = {"dedupe_key": "k", "on_duplicate": "replace"}
    q.push_job(headers={"b": 2}, timeout="2 h", expires_at=end, **new)
    assert options() == ({"b": 2}, timedelta(hours=2), end, None, None)
    q.push(**new)
    assert options() == (None,) * 5


def test_headers_reach_the_worker_at_each_attempt_and_every_reply(q):
    headers = {"trace": "".join(f"{n:x}" for n in range(9000))}
    job_ids = [q.push_job(headers=headers, reply_to="replies") for _ in range(3)]
    q.outlive(q.next(lease="1 us")[0].lease_until)
    done, dead = q.await_job(), q.await_job()
    assert done.headers == dead.headers == headers
    q.ack(done.receipt)
    q.fail(dead.receipt, outcome="dead")
    q.cancel_many(job_ids)
    assert [reply.headers for reply in q.next(n=9, queue="replies")] == [headers] * 3


BAD_VALUES = {
    "queue": ["", 1, True, ["q"]],
    "priority": ["1", 1.5, 32768, 2**31, 10**30, True],
    "run_at": [1, 1.7e9, "soon", "", "infinity", "2030-02-30", {}],
    "delay": [1, 0, "30", " 1.5 ", "soon", "", "-1 s", "101 years", "9999999999 years", True],
    "max_attempts": [0, "3", 2**31],
    "reply_to": ["", 1],
    "parent_id": ["1", 1.5, 2**63],
    "dedupe_key": ["", 7],
    "on_duplicate": ["nonsense", "replace", 1],
    "group_key": ["", 7],
    "depends_on": [1, "{1}", ["1"], [None], [[1]], [2**62]],
    "depends_until": ["dead", True],
    "headers": [[], "{}", 1],
    "timeout": [30, "30", "0", "-1 s"],
    "expires_at": [1, "never", "-infinity"],
    "expires_in": [30, "30", "-1 s"],
    "prioirty": [1, None],
    "Payload": [1],
}


def refusal(q, jobs):
    with pytest.raises(psycopg.Error) as raised:
        q.call("push_jobs", json.dumps(jobs))
    assert q.count() == 0
    return raised.value.sqlstate, raised.value.diag.message_primary


@pytest.mark.preload_only
@pytest.mark.parametrize("key", BAD_VALUES)
def test_a_bad_key_is_refused_by_its_element_and_name(shared_q, key):
    for value in BAD_VALUES[key]:
        sqlstate, message = refusal(shared_q, [{"payload": 1}] * 2 + [{"payload": 1, key: value}])
        assert (sqlstate, "jobs[2]" in message, key in message) == (INVALID, True, True), message


@pytest.mark.preload_only
@pytest.mark.parametrize(
    ("job", "sqlstate", "words"),
    [
        ({"queue": "q"}, INVALID, "jobs.payload must be given"),
        ({"payload": 1, "run_at": "epoch", "delay": "0"}, INVALID, "run_at and delay"),
        ({"payload": 1, "expires_at": "epoch", "expires_in": "0"}, INVALID, "expires_in"),
        ({"payload": 1, "headers": {"a": "x" * 2**16}}, TOO_BIG, "jobs.headers"),
        ({"payload": 1, "queue": "x" * 256}, TOO_BIG, "jobs.queue"),
        ({"payload": 1, "group_key": "x" * 1025}, TOO_BIG, "jobs.group_key"),
        ({"payload": 1, "depends_on": [1] * 10_001}, TOO_BIG, "jobs.depends_on"),
        ([{"payload": "x" * 2**24}], TOO_BIG, "jobs[0].payload"),
        ([0] * 100_001, TOO_BIG, "100000 elements"),
    ],
    ids=itertools.count(),
)
def test_other_refusals(shared_q, job, sqlstate, words):
    code, message = refusal(shared_q, job)
    assert (code, words in message) == (sqlstate, True), message


@pytest.mark.preload_only
def test_the_largest_batch(q):
    counts = q.run(
        """SELECT count(*), count(DISTINCT id), count(*) FILTER (WHERE added) FROM queue_push_jobs((
               SELECT jsonb_agg(jsonb_build_object('payload', n, 'dedupe_key', (n % 99000)::text))
               FROM generate_series(1, 100000) n))"""
    )
    assert (counts, q.depth()) == ([(100_000, 99_000, 99_000)], 99_000)
