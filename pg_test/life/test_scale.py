"""Claims stay fast whatever else the table holds. The measure is buffers read, not time."""

import pytest

from harness import wait_until
from pg_test.life.helpers import claim, push_many, value, work

#: Enough for any scan over them to read hundreds of buffers, even in an index.
MANY = 60_000

BUFFERS = """
    SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
    WHERE relnamespace = 'queue_ext'::regnamespace
"""


@pytest.fixture(autouse=True)
def no_autovacuum(db):
    db.execute("ALTER TABLE queue_ext.job SET (autovacuum_enabled = off)")


def cost(db, options="queue => 'default'"):
    """The buffers that it takes to push, claim and ack one job: the least of a few tries."""
    costs = []
    for _ in range(4):
        with db.transaction():
            before = value(db, BUFFERS)
            push_many(db, 1, options)
            assert len(work(db)) == 1
            costs.append(value(db, BUFFERS) - before)
    return min(costs)


def assert_flat(small, large):
    """Each index gains a level or two with the table, which is all that may be added."""
    assert 0 < large <= 3 * small + 20


def test_with_an_old_snapshot_floors_keep_claims_fast(cluster, db, connect):
    fresh = cost(db)
    reader = connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
    for _ in range(3):
        push_many(db, 10_000)
        assert len(work(db, n=10_000)) == 10_000
    if cluster.preload:
        assert_flat(fresh, cost(db))
    else:
        # There are no floors without shared memory, which shows that the measure sees the decay.
        assert cost(db) > 10 * fresh


def test_statistics_of_an_empty_table_do_not_slow_claims(db, connect):
    db.execute("VACUUM ANALYZE")
    empty = cost(db)
    push_many(db, MANY)
    assert_flat(empty, cost(db))
    assert_flat(empty, cost(connect()))


@pytest.mark.parametrize(
    "others",
    [
        "delay => '1 day'",
        "delay => '1 day', priority => -1",
        "queue => 'another'",
        "group_key => 'one busy group'",
    ],
)
def test_jobs_that_cannot_be_claimed_do_not_slow_claims(db, others):
    empty = cost(db)
    push_many(db, MANY, others)
    claim(db)
    db.execute("ANALYZE")
    assert_flat(empty, cost(db))


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ("keep_done => '0'", "queue => 'default'"),
        ("keep_done => '1 h', concurrency => 10000", "reply_to => 'replies'"),
        ("group_concurrency => 10000", "group_key => 'g'"),
    ],
    ids=["plain", "limited", "grouped"],
)
def test_a_batch_takes_no_subtransaction_or_multixact_for_each_job(db, settings, options):
    def counters():
        return db.execute("SELECT txid_current(), mxid_age('1')").fetchone()

    db.execute(f"SELECT queue_configure('default', {settings})")
    before = counters()
    push_many(db, 10_000, options)
    with db.transaction():
        assert len(work(db, n=10_000)) == 10_000
    xids, multixacts = (after - first for first, after in zip(before, counters(), strict=True))
    assert xids < 100
    assert multixacts < 10


def test_retention_catches_up_in_bounded_batches(cluster, db):
    db.execute("SELECT queue_configure('default', keep_done => '1 h')")
    push_many(db, MANY)
    while work(db, n=10_000):
        pass
    db.execute("""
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
            db.execute("SELECT queue_maintain()")
        return value(db, "SELECT sum(size) FROM batch") == MANY

    wait_until(caught_up, timeout=120)
    assert value(db, "SELECT count(*) FROM queue_jobs") == 0
    assert value(db, "SELECT max(size) FROM batch") <= 10_000
    if cluster.preload:
        each = "SELECT sum(size) FROM batch GROUP BY transaction ORDER BY 1 DESC LIMIT 1"
        assert value(db, each) <= 10_000
