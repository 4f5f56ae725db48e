"""What a worker held comes back when its backend is killed."""

import pytest

from harness import ids, wait_until
from pg_test.concurrency.backends import PATIENCE, terminate

HOLDS = {
    "claim": lambda client, id: client.claim(),
    "claim_and_ack": lambda client, id: client.ack_all(*client.claim()),
    "claim_in_savepoint": lambda client, id: (client.run("SAVEPOINT s"), client.claim()),
    "cancel": lambda client, id: client.cancel(id),
    "delete": lambda client, id: client.delete(id),
}


@pytest.mark.parametrize("hold", HOLDS)
def test_the_very_next_claim_gets_what_an_open_transaction_held(clients, hold):
    victim, survivor = clients(2)
    held, later = survivor.push_many(2)
    victim.begin()
    HOLDS[hold](victim, held)
    assert ids(survivor.claim(10)) == [later]

    terminate(victim, by=survivor)
    assert [(job.id, job.attempt) for job in survivor.claim(10)] == [(held, 1)]


def test_a_batch_ack_that_dies_half_way_gives_back_the_jobs_that_it_had_reached(clients):
    victim, holder, survivor = clients(3)
    lapsed, held = victim.start_job(), victim.start_job()
    victim.extend(lapsed.receipt, "1 microsecond")
    put_back = "SELECT lease_until IS NULL FROM queue_ext.job WHERE id = %s"
    wait_until(lambda: survivor.maintain() and survivor.value(put_back, lapsed.id))
    holder.begin()
    holder.extend(held.receipt, "1 hour")
    victim.background.submit(victim.ack_all, lapsed, held)
    wait_until(lambda: holder.pid in survivor.value("SELECT pg_blocking_pids(%s)", victim.pid))
    assert [survivor.push()] == ids(survivor.claim(10))

    terminate(victim, by=survivor)
    assert ids(survivor.claim(10)) == [lapsed.id]


@pytest.mark.parametrize(
    ("settings", "group"),
    [
        ({"concurrency": 1}, None),
        ({"worker_concurrency": 1}, None),
        ({"rate_limit": 1, "rate_period": "1 day"}, None),
        ({"group_concurrency": 1}, "g"),
    ],
    ids=["slot", "worker_slot", "token", "turn"],
)
def test_an_uncommitted_claim_gives_back_its(clients, settings, group):
    victim, survivor = clients(2)
    survivor.configure(survivor.queue, **settings)
    first, _ = survivor.push_many(2, group_key=group)
    victim.begin()
    victim.claim()
    assert survivor.claim(10) == []

    terminate(victim, by=survivor)
    assert ids(survivor.claim(10)) == [first]


def test_a_job_that_kills_every_worker_is_claimed_three_times_and_frees_its_slot(clients):
    [survivor] = clients(1)
    survivor.configure(survivor.queue, concurrency=1)
    poison = survivor.push(max_attempts=3, priority=-1)
    healthy = survivor.push()

    for attempt, victim in enumerate(clients(3), start=1):
        [job] = victim.claim(10, lease="50 ms", wait=f"{PATIENCE} s")
        assert (job.id, job.attempt) == (poison, attempt)
        terminate(victim, by=survivor)

    assert ids(survivor.claim(10, wait=f"{PATIENCE} s")) == [healthy]
    assert survivor.state(poison) == "dead"


def test_the_receipt_of_a_claim_that_died_uncommitted_never_holds(clients):
    victim, survivor = clients(2)
    survivor.push()
    victim.begin()
    [lost] = victim.claim()
    terminate(victim, by=survivor)
    assert survivor.ack(lost.receipt) is False

    # The same job, worker name and attempt.
    [job] = survivor.claim()
    assert survivor.ack(lost.receipt) is False
    assert survivor.ack(job.receipt) is True


def test_an_expired_job_that_lost_its_dedupe_key_is_put_back_with_the_others(clients):
    victim, survivor = clients(2)
    pushed = [survivor.push(dedupe_key="k"), survivor.push()]
    held = victim.claim(2)
    pushed.append(survivor.push(dedupe_key="k", on_duplicate="replace"))
    for job in held:
        victim.extend(job.receipt, "1 ms")
    terminate(victim, by=survivor)

    claimed = []
    wait_until(lambda: claimed.extend(ids(survivor.claim(10))) or len(claimed) >= 3)
    assert sorted(claimed) == pushed
