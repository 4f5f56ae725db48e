"""In a WHERE clause over a view, a function that changes something runs after the conditions."""

import pytest


@pytest.fixture
def q(q):
    """Two jobs, queues and schedules, of which the first match every condition below."""
    q.configure("hit", max_attempts=7, concurrency=5)
    q.push({"t": "a"}, queue="hit", dedupe_key="k", group_key="g", parent_id=1)
    q.fail(q.take(queue="hit").receipt, "why", retry_in="0")
    q.take(worker="hit", queue="hit", lease="1 h")
    q.pause("hit")
    q.push({"t": "b"}, queue="miss")
    q.push({"t": "b"}, queue="miss")
    q.take(worker="miss", queue="miss")
    q.schedule("hit", "@yearly", "1", priority=1)
    q.schedule("miss", "@yearly", "1")
    return q


CONDITIONS = {
    ("queue_jobs", "queue_cancel(id)"): [
        "payload->>'t' = 'a'",
        "state = 'running' AND attempt = 2",
        "max_attempts = 7",
        "attempt * 4 > max_attempts",
        "worker = 'hit'",
        "lease_until > now() + '30 min'",
        "error = 'why'",
        "error IN ('why', 'how') OR error LIKE 'timeout%' OR errors @> '[{\"attempt\": 9}]'",
        "jsonb_array_length(errors) > 0",
        "dedupe_key = 'k'",
        "group_key = 'g' AND parent_id = 1",
    ],
    ("queue_stats", "queue_purge(queue, 'all') > 0"): ["ready = 0", "paused"],
    ("queue_settings", "queue_purge(queue, 'all') > 0"): ["concurrency = 5", "paused"],
    ("queue_workers", "queue_expire_worker(worker) > 0"): ["next_lease_end > now() + '30 min'"],
    ("queue_schedules", "queue_unschedule(name)"): ["priority = 1"],
}


@pytest.mark.parametrize(("view", "change"), CONDITIONS, ids=[view for view, _ in CONDITIONS])
def test_only_the_matching_rows_are_changed(q, view, change):
    def bystanders():
        return q.view("jobs", queue="miss"), q.view("schedules", name="miss")

    before = bystanders()
    overtaken = []
    for condition in CONDITIONS[view, change]:
        with q.db.transaction(force_rollback=True):
            assert q.value(f"SELECT count(*) FROM {view} WHERE ({condition}) AND {change}") == 1
            if bystanders() != before:
                overtaken.append(condition)
    assert overtaken == []
