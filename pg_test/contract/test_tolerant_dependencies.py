"""With `depends_until` 'finished', a dependency releases the job however it ends."""

import pytest

ENDS = {
    "done": lambda q, job: q.ack(job.receipt, '"result"'),
    "dead": lambda q, job: q.fail(job.receipt, "why", outcome="dead"),
    "cancelled": lambda q, job: q.cancel(job.id),
    "deleted": lambda q, job: q.delete(job.id),
    "acked": lambda q, job: q.ack(job.receipt),
}
STRICT_FATES = {"dead": "blocked", "cancelled": "cancelled", "deleted": "cancelled"}


def start_parts(q, count=1):
    q.push_many(count, queue="parts")
    return q.claim(count, queue="parts", lease="1 h")


def gather(q, *parts, **options):
    return q.push_job(depends_on=[part.id for part in parts], depends_until="finished", **options)


@pytest.mark.parametrize("end", ENDS)
def test_each_end_releases_it_and_changes_nothing_for_other_dependents(q, end):
    first, last = start_parts(q, 2)
    tolerant = gather(q, first, last, last)
    strict = q.push_job(depends_on=[first.id, last.id], depends_until="done")
    ENDS[end](q, first)
    assert (q.state(tolerant), q.job(tolerant).waiting_for) == ("blocked", "dependency")
    ENDS[end](q, last)
    assert q.states(tolerant, strict) == ["ready", STRICT_FATES.get(end, "ready")]


@pytest.mark.parametrize("end", ENDS)
def test_one_that_has_ended_already_is_not_waited_for(q, end):
    (part,) = start_parts(q)
    ENDS[end](q, part)
    assert q.state(gather(q, part)) == "ready"


@pytest.mark.parametrize("end", ENDS)
def test_queue_next_sees_its_own_transaction_release_it(q, end):
    part, other = start_parts(q, 2)
    tolerant, strict = gather(q, part), q.push(depends_on=[part.id, other.id])
    q.begin()
    ENDS[end](q, part)
    assert [job.id for job in q.next(n=9)] == [tolerant]
    assert [job.id for job in q.next(other)] == ([] if end in STRICT_FATES else [strict])


def test_a_failure_that_is_retried_or_revived_at_once_is_no_end(q):
    failing, dying, cancelled = parts = start_parts(q, 3)
    waiting = [gather(q, part) for part in parts]
    with q.db.transaction():
        q.fail(failing.receipt)
        q.fail(dying.receipt, outcome="dead")
        q.cancel(cancelled.id)
        q.retry_many([dying.id, cancelled.id])
    assert q.states(*waiting) == ["blocked"] * 3


def test_it_stops_a_cancel_that_runs_down_a_chain(q):
    (part,) = start_parts(q)
    middle = q.push(depends_on=[part.id])
    tolerant = q.push_job(depends_on=[middle], depends_until="finished")
    after = q.push(depends_on=[tolerant])
    q.cancel(part.id)
    assert q.states(middle, tolerant, after) == ["cancelled", "ready", "blocked"]


def test_a_revived_job_is_as_tolerant_as_before(q):
    dead, running = start_parts(q, 2)
    tolerant = gather(q, dead, running)
    q.cancel(tolerant)
    ENDS["dead"](q, dead)
    q.retry(tolerant)
    assert q.state(tolerant) == "blocked"
    q.cancel(running.id)
    assert q.state(tolerant) == "ready"


@pytest.mark.parametrize("own_end", ["acked", "dead", "deleted"])
def test_retention_spares_the_outcomes_until_it_finishes(q, own_end):
    q.configure("parts", keep_results="0", keep_dead="0", keep_done="1 us")
    *parts, unrelated = start_parts(q, len(ENDS) + 1)
    tolerant = gather(q, *parts)
    q.cancel(tolerant)
    q.retry(tolerant)
    for end, part in zip([*ENDS, "dead"], [*parts, unrelated], strict=True):
        ENDS[end](q, part)
    job = q.await_job()
    q.await_chores(lambda: q.states(parts[-1].id, unrelated.id) == ["gone"] * 2)
    q.maintain()
    assert [q.outcome(part.id) for part in parts[:3]] == [
        ("done", "result", None),
        ("dead", None, "why"),
        ("cancelled", None, None),
    ]
    ENDS[own_end](q, job)
    q.maintain()
    q.await_chores(lambda: q.view("jobs", queue="parts") == [])
    assert q.run("TABLE queue_ext.spared") == q.run("TABLE queue_ext.edge") == []


def test_a_wide_fan_in_of_failures_is_released(q):
    parts = start_parts(q, 2000)
    tolerant = gather(q, *parts)
    q.run(
        "SELECT count(queue_fail(receipt, outcome => 'dead')) FROM unnest(%s::text[]) receipt",
        [part.receipt for part in parts],
    )
    assert q.await_job().id == tolerant
