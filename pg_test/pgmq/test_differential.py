"""Real pgmq, from its crate, is the oracle. PGMQ_SEEDS=100 runs more histories."""

import os
from collections import Counter
from itertools import islice

import pytest

from harness import Cluster
from pg_test.pgmq.random_calls import Call, Calls
from pg_test.pgmq.support import with_real_pgmq
from pg_test.pgmq.twins import Twins

SEEDS = range(int(os.environ.get("PGMQ_SEEDS", "2")))
CALLS = 1200

FUNCTIONS = """
    SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
           provolatile, proisstrict
    FROM pg_proc WHERE pronamespace = 'pgmq'::regnamespace"""
COLUMNS = """
    SELECT relname, attnum, attname, atttypid::regtype::text
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = 'pgmq'::regnamespace AND relkind IN ('r', 'v', 'c') AND attnum > 0"""


@pytest.fixture(scope="module", params=["preload", "plain"])
def server(request):
    """With no room for a visit, which could hold a message just when a read wants it."""
    settings = {"max_worker_processes": 1, "max_logical_replication_workers": 0}
    with Cluster(preload=request.param == "preload", settings=settings) as cluster:
        yield cluster


@pytest.fixture
def new_twins(server):
    connections = []

    def new():
        theirs = server.connect(with_real_pgmq(server))
        ours = server.connect(server.create_database())
        connections.extend([theirs, ours])
        ours.execute("CREATE EXTENSION queue_ext_pgmq")
        return Twins(theirs, ours)

    yield new
    for db in connections:
        db.close()


def play(twins, seed):
    calls = Calls(seed)
    chance = calls.random.random
    for call in islice(calls, CALLS):
        twins.call(call, by_name=chance() < 0.7)
        if chance() < 0.1:
            twins.compare_tables()
        if chance() < 0.1:
            twins.ours.execute("SELECT queue_maintain()")
        if twins.before_transaction is None and chance() < 0.04:
            twins.begin()
        elif twins.before_transaction is not None and chance() < 0.1:
            twins.end("COMMIT" if chance() < 0.7 else "ROLLBACK")
    twins.compare_tables()


def test_random_calls_get_the_same_answers(new_twins):
    outcomes = Counter()
    for seed in SEEDS:
        print("seed", seed)
        twins = new_twins()
        play(twins, seed)
        outcomes += twins.outcomes

    offered = {name for name, *_ in twins.theirs.execute(FUNCTIONS) if name[0] != "_"}
    # The first two need pg_partman.
    offered -= {"create_partitioned", "convert_archive_partitioned", "notify_queue_listeners"}
    assert {function for function, outcome in outcomes if outcome == "rows"} == offered | {"NOTIFY"}
    assert {outcome for _, outcome in outcomes} > {"P0001", "42P01", "22004", "23502", "2201W"}


@pytest.mark.parametrize("declarations", [FUNCTIONS, COLUMNS], ids=["functions", "columns"])
def test_the_declarations_are_the_same(new_twins, declarations):
    theirs, ours = (set(db.execute(declarations)) for db in new_twins().both)
    assert len(theirs) > 60
    assert ours >= theirs
    assert {name[0] for name, *_ in ours - theirs} == {"_"}


def test_a_difference_is_noticed(new_twins):
    twins = new_twins()
    queue = "queue_name", "text", "mail"
    twins.call(Call("send", [queue, ("msg", "jsonb", "1")]), True)
    twins.ours.execute("SELECT queue_claim('w', queue => 'mail', lease => '1 microsecond')")
    with pytest.raises(AssertionError):
        twins.call(Call("pop", [queue]), True)
