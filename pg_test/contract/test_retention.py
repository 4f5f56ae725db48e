"""How long finished jobs are kept, and that nothing else is ever removed."""

import pytest

KEEPS = ["keep_done", "keep_results", "keep_dead"]


def finish_in_every_way(q):
    """Return the ids of finished jobs by the setting that keeps them."""
    ids = q.push_many(4)
    plain, with_result, dead, cancelled = q.claim(4)
    q.ack(plain.receipt)
    q.ack(with_result.receipt, "1")
    q.fail(dead.receipt, outcome="dead")
    q.cancel(cancelled.id)
    return {"keep_done": {ids[0]}, "keep_results": {ids[1], ids[3]}, "keep_dead": {ids[2]}}


def stored(q):
    return set(q.column("SELECT id FROM queue_jobs"))


@pytest.mark.parametrize("setting", KEEPS)
def test_a_shorter_setting_removes_its_own_jobs_that_are_already_finished(q, setting):
    q.configure("default", **dict.fromkeys(KEEPS, "1 h"))
    kept_by = finish_in_every_way(q)
    q.maintain()
    everything = stored(q)
    assert len(everything) == 4
    q.configure("default", **{setting: "1 ms"})
    q.await_chores(lambda: not stored(q) & kept_by[setting])
    assert stored(q) == everything - kept_by[setting]


def test_unfinished_jobs_and_other_queues_are_left_alone(q):
    q.configure("default", **dict.fromkeys(KEEPS, "100 ms"))
    elsewhere = q.push(queue="other")
    q.cancel(elsewhere)
    unfinished = q.push_many(2, group_key="g", run_at="1990-01-01")
    q.take()
    unfinished += [q.push(delay="1 h"), q.push(priority=9)]
    finish_in_every_way(q)
    q.await_chores(lambda: len(stored(q)) <= 5)
    assert stored(q) == {elsewhere, *unfinished}


def test_a_longer_setting_saves_jobs_that_are_already_finished(q):
    with q.db.transaction():
        q.configure("default", **dict.fromkeys(KEEPS, "1 ms"))
        kept_by = finish_in_every_way(q)
        q.configure("default", keep_results="1 h", reset=["keep_dead"])
    q.await_chores(lambda: not stored(q) & kept_by["keep_done"])
    assert stored(q) == kept_by["keep_results"] | kept_by["keep_dead"]


def test_a_done_job_is_kept_while_it_answers_for_its_key(q):
    q.configure("default", keep_results="1 ms", dedupe_for="1 h")
    keyed = [q.push(dedupe_key="a"), q.push(dedupe_key="b")]
    unkeyed = q.push()
    for job, result in zip(q.claim(3), [None, "1", "1"], strict=True):
        q.ack(job.receipt, result)
    q.await_chores(lambda: unkeyed not in stored(q))
    assert q.states(*keyed) == ["done", "done"]
    q.configure("default", dedupe_for="1 ms")
    q.await_chores(lambda: not stored(q))


def test_a_dead_job_is_kept_while_another_depends_on_it(q):
    q.configure("default", keep_dead="1 ms")
    needed, unneeded = q.push_many(2, max_attempts=1)
    dependent = q.push(depends_on=[needed])
    assert [q.fail(job.receipt) for job in q.claim(2)] == ["dead", "dead"]
    q.await_chores(lambda: unneeded not in stored(q))
    assert q.states(needed, dependent) == ["dead", "blocked"]
    q.delete(dependent)
    q.await_chores(lambda: not stored(q))
