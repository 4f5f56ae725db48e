"""`queue_find` gives what a query of `queue_jobs` would, without reading every job."""

from itertools import product

import pytest
from psycopg.errors import InvalidParameterValue, ProgramLimitExceeded

from pg_test.flat.costs import INSTALL, measure
from pg_test.watching.mixture import GROUPS, QUEUES, WORDS, WORKERS, add_ballast, fill

STATES = ["scheduled", "blocked", "ready", "running", "done", "dead", "cancelled"]


def matches(job, key, value):
    if key == "depends_on":
        return value in (job.depends_on or [])
    if key == "text":
        return value.lower() in f"{job.payload['word']} {job.error or ''}".lower()
    return getattr(job, key) == value


def filters():
    others = [{"worker": WORKERS[0]}, {"parent_id": 1}, {"depends_on": 2}, {"text": "alpha"}]
    for queue, state, group, other in product(
        [None, *QUEUES[:2]], [None, *STATES], [None, GROUPS[0]], [{}, *others]
    ):
        given = {"queue": queue, "state": state, "group_key": group} | other
        yield {key: value for key, value in given.items() if value}


@pytest.mark.parametrize("ballast", [0, 1000], ids=["by id", "by the other indexes"])
def test_every_filter_finds_what_the_view_has(q, ballast):
    fill(q, seed=1, rounds=300)
    q.delete(1)
    assert {job.state for job in q.view("jobs")} == set(STATES)
    q.push_many([{"word": ""}] * ballast, queue="ballast", run_at="2100-01-01")
    jobs = q.view("jobs")[::-1]
    for keys in filters():
        expected = [job.id for job in jobs if all(matches(job, *it) for it in keys.items())]
        assert q.find(n=5000, **keys) == expected, keys
        if len(expected) > 3:
            assert q.find(expected[0], 2, **keys) == expected[1:3], keys


@pytest.mark.parametrize("word", WORDS)
def test_text_is_found_as_it_was_typed_in_any_case(q, word):
    decoys = ["1000", "axb", "say hi", "C:temp"]
    q.push_many([{"word": it} for it in WORDS + decoys if it != word])
    failed = q.push(queue="other")
    q.fail(q.take(queue="other").receipt, f"no {word}!")
    holder = q.push({"deep": [f"<{word}>"]})
    assert q.find(text=word) == q.find(text=word.upper()) == [holder, failed]


def test_only_the_latest_error_counts(q):
    job = q.push()
    q.fail(q.take().receipt, "first", retry_in="0")
    assert q.find(text="first") == [job]
    q.outlive(q.take(lease="1 ms").lease_until)
    assert (q.find(text="first"), q.find(text="lease expired", state="ready")) == ([], [job])


def test_it_sees_its_own_transaction_and_keeps_to_its_snapshot(q, connect):
    old = q.push(queue="few")
    q.push_many(1000)
    q.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    own = q.push(queue="few")
    q.push_many(1000)
    connect().execute("SELECT queue_delete(%s), queue_push('0', queue => 'few')", [old])
    assert q.find(queue="few") == [own, old]


@pytest.mark.preload_only
def test_old_matches_cost_no_walk_through_the_newer_jobs(q):
    q.run(INSTALL)
    q.push_many(3, queue="few")
    dead = q.take(queue="few")
    q.fail(dead.receipt, outcome="dead")
    delayed = q.push(queue="new", delay="1 day", priority=3)
    add_ballast(q, 210_000, "'old'")
    newest_old = q.value("SELECT max(id) FROM queue_ext.job")
    add_ballast(q, 200_000, "'new'")
    pages = q.value("SELECT pg_relation_size('queue_ext.job') / 8192")

    def search(keys):
        return measure(q, "SELECT max(id) FROM queue_find(%s) id", keys)

    for keys, expected, most in [
        ('{"state": "dead"}', dead.id, 100),
        ('{"queue": "few", "state": "ready"}', dead.id + 2, 100),
        ('{"queue": "new"}', newest_old + 200_000, 100),
        ('{"worker": "w"}', None, 100),
        ('{"state": "scheduled"}', delayed, 100),
        ('{"queue": "old"}', newest_old, pages / 5),
    ]:
        cost, found = search(keys)
        assert (found and int(found), cost < most) == (expected, True), (keys, cost)
    assert q.find(n=210_001, queue="old") == list(range(newest_old, newest_old - 210_000, -1))
    # More candidates than are kept at once, of which only the oldest matches.
    q.run("UPDATE queue_ext.job SET payload = '\"needle\"' WHERE id = %s", newest_old - 209_999)
    assert q.find(queue="old", text="needle") == [newest_old - 209_999]


def test_it_does_without_an_index_that_is_gone(q):
    job = q.push(queue="few")
    q.cancel(job)
    q.push_many(1000)
    q.begin()
    q.run("ALTER INDEX queue_ext.job_timer RENAME TO other")
    assert q.find(state="cancelled") == [job]
    q.rollback()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("[]", "filter must be a JSON object"),
        ('{"status": "dead"}', 'key "status"'),
        ('{"state": "failed"}', "filter.state must be one of"),
        ('{"queue": 7}', "filter.queue must be a string"),
        ('{"text": ""}', "filter.text must not be empty"),
        ('{"parent_id": "7"}', "filter.parent_id must be a whole number"),
        ('{"depends_on": [7]}', "filter.depends_on must be a whole number"),
    ],
)
def test_a_bad_filter_names_its_key(q, keys, words):
    with pytest.raises(InvalidParameterValue, match=words):
        q.call("find", keys)


def test_the_bounds_of_n_and_null_for_a_key(q):
    jobs = q.push_many(60)
    assert q.column("SELECT queue_find('{\"queue\": null}')") == jobs[:-51:-1]
    assert (q.find(n=0), q.find(jobs[0]), q.find(-(2**63))) == ([], [], [])
    with pytest.raises(InvalidParameterValue, match="n must not be negative"):
        q.find(n=-1)
    with pytest.raises(ProgramLimitExceeded, match="n must not exceed 1000000"):
        q.find(n=1_000_001)
