"""What the tests of the direct writes ask of a database."""

from harness import Queue

WRITES = r"""
    SELECT DISTINCT substring(query FROM '^\s*(INSERT|UPDATE|DELETE)') FROM pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND query ~ '^\s*(INSERT INTO|UPDATE|DELETE FROM) queue_ext\.job\M'"""

EVERY_WRITE = {"INSERT", "UPDATE", "DELETE"}


def statements_since_last_asked(q: Queue) -> set[str]:
    """The kinds of statement that have written to the job table."""
    kinds = set(q.column(WRITES))
    q.run(
        """SELECT pg_stat_statements_reset(dbid => oid) FROM pg_database
           WHERE datname = current_database()"""
    )
    return kinds


def check_indexes(q: Queue) -> None:
    """Raises an error unless each index is sound and lists every row that it should."""
    checked = q.run(
        """SELECT bt_index_parent_check(indexrelid, heapallindexed => true) FROM pg_index
           WHERE indrelid IN ('queue_ext.job'::regclass, 'queue_ext.slot'::regclass)"""
    )
    assert len(checked) >= 7


def churn(q: Queue) -> None:
    """Each plain call, on enough jobs that some claims find no room in the job's own page."""
    q.push("x" * 100)
    q.push_many(200)
    q.ack_all(*q.claim(50, worker="w" * 255)[:20])
    assert q.ack(q.take().receipt)
