"""A short run of the random clients, with no faults."""

from harness import wait_until
from pg_test.history import record
from pg_test.history.checker import check
from pg_test.history.load import Load
from pg_test.history.site import Site

SEED = 1
AWAIT_ANSWERS = {"ready", "suspended", "timed_out"}


def has_every_kind_of_fact(history):
    calls = [call for call in history.calls if call.transaction.told and not call.undone]
    facts = [fact for call in calls for fact in call.facts]
    answers = {fact.status for fact in facts if isinstance(fact, record.Awaited)}
    return set(map(type, facts)) == set(record.Fact.__args__) and answers == AWAIT_ANSWERS


def test_a_random_history_keeps_every_rule(cluster, dbname):
    with Load(Site(cluster, dbname), SEED) as load:
        load.advance(1500)
        wait_until(lambda: has_every_kind_of_fact(load.history), timeout=120, interval=0.2)
    verdict = check(load.finish())
    assert not verdict.violations, f"seed {SEED}\n{verdict.explain()}"

    # A clean history proves little unless the clients really did all of it.
    assert verdict.jobs.keys() == {"done", "dead", "cancelled", "deleted"}
    assert any(call.undone for call in verdict.history.calls)
    transactions = verdict.history.transactions
    assert len({(t.isolation, t.committed) for t in transactions}) == 3 * 2
    assert len({(t.prepared, t.committed) for t in transactions}) == 2 * 2
