"""No call costs more for the jobs that are suspended or will expire, or for other subscriptions."""

import pytest

from harness import wait_until
from pg_test.flat.costs import MANY, Round, grown, is_flat, measure, usual, working_costs

pytestmark = [pytest.mark.preload_only, pytest.mark.usefixtures("old_snapshot")]


def costs(q):
    return working_costs(q) | usual([Round(q).take_steps() for _ in range(5)])


def are_suspended(q, timeout=None):
    q.push_many(MANY)
    suspend = "SELECT count(*) FROM queue_claim('w', %s), queue_await(receipt, 'go', %s)"
    assert q.value(suspend, MANY, timeout) == MANY


def are_suspended_until_a_deadline(q):
    are_suspended(q, "1 h")


def were_suspended(q):
    are_suspended(q)
    q.run("SELECT count(queue_signal(id, 'go')) FROM queue_jobs")
    wait_until(lambda: q.work(MANY) == [] and not q.count())


def will_expire(q):
    q.push_jobs(*[{"delay": "1 h", "expires_in": f"{7200 + n} s"} for n in range(MANY)])


def have_expired(q):
    q.push_jobs(*[{"expires_in": "0"}] * MANY)
    wait_until(lambda: q.count("cancelled") == MANY, 60)


@pytest.mark.parametrize(
    "fill",
    [are_suspended, are_suspended_until_a_deadline, were_suspended, will_expire, have_expired],
)
def test_a_workers_calls_beside_jobs_that(q, fill):
    q.subscribe("default", "probe.#")
    before = costs(q)
    fill(q)
    wait_until(lambda: not q.run("SELECT FROM queue_ext.leftover"), 60)
    assert not grown(before, costs(q))


def test_a_publish_beside_subscriptions_that_do_not_match(q):
    q.subscribe("default", "probe.#")
    before = costs(q)
    q.run(
        """SELECT count(queue_subscribe(n::text, format(pattern, n)))
           FROM generate_series(1, %s) n, unnest(%s::text[]) pattern""",
        MANY,
        ["probe.%s", "probe.a.b.%s", "*.*.%s", "#.%s", "%s.#"],
    )
    after = costs(q)
    # Each of the few beginnings that match is looked up, in an index that has gained a level.
    assert after.pop("publish") < 4 * before.pop("publish")
    assert not grown(before, after)


@pytest.mark.parametrize("expires_in", ["0", "1 h"])
def test_the_chore_passes_the_entries_of_finished_jobs_only_once(q, expires_in):
    def cost():
        return measure(q, "SELECT queue_maintain()")[0]

    q.configure("default", keep_results="1 day")
    before = cost()
    q.push_jobs(*[{"expires_in": expires_in}] * MANY)
    wait_until(lambda: q.work(MANY) == [] and not q.count("ready"), 60)
    wait_until(lambda: is_flat(before + 300, cost()), message="the floor of the expiries")
