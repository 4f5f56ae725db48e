"""Where the extension's objects go."""

import pytest
from psycopg import sql

from harness import Queue
from pg_test.contract.surface import FUNCTIONS, VIEWS, use_every_feature

NAMES_IN_SCHEMA = """
    SELECT name FROM pg_namespace, LATERAL (
        SELECT proname FROM pg_proc WHERE pronamespace = pg_namespace.oid
        UNION ALL SELECT relname FROM pg_class WHERE relnamespace = pg_namespace.oid
    ) AS objects(name) WHERE nspname = %s"""


@pytest.mark.parametrize("schema", ["jobs", "Job Queue"])
def test_the_api_and_nothing_else_goes_in_the_chosen_schema(db, schema):
    install = "DROP EXTENSION queue_ext; CREATE SCHEMA {0}; CREATE EXTENSION queue_ext SCHEMA {0}"
    db.execute(sql.SQL(install).format(sql.Identifier(schema)))
    q = Queue(db, schema)
    api = sorted(f"queue_{name}" for name in [*FUNCTIONS, *VIEWS])
    assert sorted(q.column(NAMES_IN_SCHEMA, schema)) == api
    assert q.column(NAMES_IN_SCHEMA, "public") == []
    use_every_feature(q)

    lost = q.push(max_attempts=1)
    q.take(lease="1 ms")
    q.await_chores(lambda: q.states(lost) == ["dead"])

    q.grant("pg_monitor", "admin")
    db.execute("SET ROLE pg_monitor")
    assert q.retry(lost)


def test_installing_leaves_the_transactions_search_path_alone(q):
    with q.db.transaction():
        q.db.execute("DROP EXTENSION queue_ext; CREATE EXTENSION queue_ext")
        q.db.execute("SELECT queue_push('1', group_key => 'g')")
    assert q.depth() == 1


def test_dropping_the_extension_leaves_nothing(q):
    use_every_feature(q)
    q.db.execute("DROP EXTENSION queue_ext")
    assert q.column(NAMES_IN_SCHEMA, "public") == []
    assert q.value("SELECT to_regnamespace('queue_ext')") is None
