"""Claims stay fast whatever else the table holds. The measure is buffers read, not time."""

import pytest

from harness import Queue, wait_until

#: Enough for any scan over them to read hundreds of buffers, even in an index.
MANY = 60_000

BUFFERS = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relnamespace = 'queue_ext'::regnamespace
"""


@pytest.fixture(autouse=True)
def no_autovacuum(q):
    q.run("ALTER TABLE queue_ext.job SET (autovacuum_enabled = off)")


def arguments(text):
    """The cases are written as SQL, which makes readable test names: `a => 1, b => 'x'`."""
    pairs = (argument.split(" => ") for argument in text.split(", "))
    return {name: value.strip("'") for name, value in pairs}


def cost(q):
    """The buffers that it takes to push, claim and ack one job: the least of a few tries."""
    costs = []
    for _ in range(4):
        with q.db.transaction():
            before = q.value(BUFFERS)
            q.push()
            assert len(q.work()) == 1
            costs.append(q.value(BUFFERS) - before)
    return min(costs)


def assert_flat(small, large):
    """Each index gains a level or two with the table, which is all that may be added."""
    assert 0 < large <= 3 * small + 20


def test_with_an_old_snapshot_floors_keep_claims_fast(cluster, q, connect):
    fresh = cost(q)
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
    for _ in range(3):
        q.push_many(10_000)
        # Acked at once: on a busy machine, the worker would otherwise find leases to index.
        with q.db.transaction():
            assert len(q.work(n=10_000)) == 10_000
    if cluster.preload:
        assert_flat(fresh, cost(q))
    else:
        # There are no floors without shared memory, which shows that the measure sees the decay.
        assert cost(q) > 10 * fresh


def test_statistics_of_an_empty_table_do_not_slow_claims(q, connect):
    q.run("VACUUM ANALYZE")
    empty = cost(q)
    q.push_many(MANY)
    assert_flat(empty, cost(q))
    assert_flat(empty, cost(Queue(connect())))


@pytest.mark.parametrize(
    "others",
    [
        "delay => '1 day'",
        "delay => '1 day', priority => -1",
        "queue => 'another'",
        "group_key => 'one busy group'",
    ],
)
def test_jobs_that_cannot_be_claimed_do_not_slow_claims(q, others):
    empty = cost(q)
    q.push_many(MANY, **arguments(others))
    q.claim(lease="1 h")
    q.run("ANALYZE")
    assert_flat(empty, cost(q))


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ("keep_done => '0'", "queue => 'default'"),
        ("keep_done => '1 h', concurrency => 10000", "reply_to => 'replies'"),
        ("group_concurrency => 10000", "group_key => 'g'"),
    ],
    ids=["plain", "limited", "grouped"],
)
def test_a_batch_takes_no_subtransaction_or_multixact_for_each_job(q, settings, options):
    def counters():
        return q.run("SELECT txid_current(), mxid_age('1')")[0]

    q.configure("default", **arguments(settings))
    before = counters()
    q.push_many(10_000, **arguments(options))
    with q.db.transaction():
        assert len(q.work(n=10_000)) == 10_000
    xids, multixacts = (after - first for first, after in zip(before, counters(), strict=True))
    assert xids < 100
    assert multixacts < 10


def test_retention_catches_up_in_bounded_batches(cluster, q):
    q.configure("default", keep_done="1 h")
    q.push_many(MANY)
    while q.work(n=10_000):
        pass
    q.run("""
        CREATE TABLE batch (transaction xid8, size bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO public.batch SELECT pg_current_xact_id(), count(*) FROM removed;
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON queue_ext.job REFERENCING OLD TABLE AS removed
        EXECUTE FUNCTION note();
        SELECT queue_configure('default', keep_done => '1 ms')
    """)

    def caught_up():
        if not cluster.preload:
            q.maintain()
        return q.value("SELECT sum(size) FROM batch") == MANY

    wait_until(caught_up, timeout=120)
    assert q.count() == 0
    assert q.value("SELECT max(size) FROM batch") <= 10_000
    if cluster.preload:
        each = "SELECT sum(size) FROM batch GROUP BY transaction ORDER BY 1 DESC LIMIT 1"
        assert q.value(each) <= 10_000
