"""A short run of the random clients, with no faults."""

from pg_test.history import record
from pg_test.history.checker import check
from pg_test.history.load import Load
from pg_test.history.site import Site

SEED = 1


def test_a_random_history_keeps_every_rule(cluster, dbname):
    with Load(Site(cluster, dbname), SEED) as load:
        load.advance(4000)
    verdict = check(load.finish())
    assert not verdict.violations, f"seed {SEED}\n{verdict.explain()}"

    # A clean history proves little unless the clients really did all of it.
    calls = verdict.history.calls
    facts = {type(fact) for call in calls if call.took_effect for fact in call.facts}
    assert facts == set(record.Fact.__args__)
    assert verdict.jobs.keys() == {"done", "dead", "cancelled", "deleted"}
    assert any(call.undone for call in calls)
    transactions = verdict.history.transactions
    assert len({(t.isolation, t.committed) for t in transactions}) == 3 * 2
    assert len({(t.prepared, t.committed) for t in transactions}) == 2 * 2
