"""No call costs more for the jobs that groups hold back, for their limits, or for their past."""

import pytest

from harness import wait_until
from pg_test.flat.costs import MANY, grown, is_flat, measure, working_costs

pytestmark = [pytest.mark.preload_only, pytest.mark.usefixtures("old_snapshot")]


@pytest.mark.parametrize("limit", [{"paused": True}, {"rate_limit": 1, "rate_period": "1 year"}])
def test_a_workers_calls_beside_a_group_that_is_held_back(q, limit):
    q.configure_group("default", "held", concurrency=MANY, **limit)
    before = working_costs(q, group_key="probe")
    q.push_many(MANY, group_key="held")
    q.work(MANY)
    assert not grown(before, working_costs(q, group_key="probe"))


def test_a_workers_calls_beside_other_groups_limits(q):
    q.configure_group("default", "probe", rate_limit=999)
    before = working_costs(q, group_key="probe")
    q.run(
        "SELECT count(queue_configure_group('default', n::text, 2)) FROM generate_series(1, %s) n",
        MANY,
    )
    assert not grown(before, working_costs(q, group_key="probe"))


def churn(q, count, priority="0"):
    q.run(f"""DO $$ BEGIN FOR n IN 1..{count} LOOP
                  PERFORM queue_push('0', group_key => 'probe', priority => {priority});
                  COMMIT;
                  PERFORM queue_ack(receipt) FROM queue_claim('w');
                  COMMIT;
              END LOOP; END $$""")


def test_a_workers_calls_in_a_group_that_has_spent_many_tokens(q):
    q.run("SET synchronous_commit = off")
    q.configure_group("default", "probe", rate_limit=999_999)
    before = working_costs(q, group_key="probe")
    churn(q, MANY // 2)
    assert not grown(before, working_costs(q, group_key="probe"))


def test_an_urgent_job_after_many_have_passed_the_backlog(q):
    def cost():
        pushed, _ = measure(q, "SELECT queue_push('0', group_key => 'probe', priority => -1)")
        return pushed + measure(q, "SELECT queue_ack(%s)", q.take().receipt)[0]

    q.run("SET synchronous_commit = off")
    q.configure("default", group_order="priority")
    q.push_many(3, group_key="probe")
    # Or the turn would go back and forth, and leave versions of the first of those.
    q.push(group_key="probe", priority=-1)
    before = min(cost() for _ in range(3))
    q.push_many(MANY, group_key="probe")
    q.push_many(MANY, group_key="probe", priority=-3, delay="1 h")
    churn(q, MANY // 2, priority="-1 - n % 2")
    assert is_flat(before, min(cost() for _ in range(3)))


def test_a_claim_and_an_ack_among_many_turns_under_a_rate(q):
    def cost():
        claimed, receipt = measure(q, "SELECT receipt FROM queue_claim('w')")
        return claimed + measure(q, "SELECT queue_ack(%s)", receipt)[0]

    q.configure_group("default", "g", concurrency=10, rate_limit=MANY // 2, rate_period="1 year")
    q.push_many(MANY, group_key="g")
    before = min(cost() for _ in range(3))
    q.configure_group("default", "g", concurrency=MANY)
    assert is_flat(before, min(cost() for _ in range(3)))


def test_one_row_of_the_view_beside_other_groups(q):
    row = "SELECT g::text FROM queue_groups g WHERE queue = 'default' AND group_key = 'probe'"
    q.push_many(5, group_key="probe")
    before, _ = measure(q, row)
    q.push_many(MANY, group_key="other")
    q.push_many(MANY)
    q.run(
        "SELECT count(queue_configure_group('default', n::text, 2)) FROM generate_series(1, %s) n",
        MANY,
    )
    wait_until(lambda: not q.run("SELECT FROM queue_ext.leftover"), 60)
    q.run("ANALYZE")
    assert is_flat(before, min(measure(q, row)[0] for _ in range(2)))
