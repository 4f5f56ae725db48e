"""What a user adds to the job table is honoured, also by connections that are open already."""

import psycopg
import pytest

from harness import wait_until
from pg_test.direct.checks import EVERY_WRITE, check_indexes, churn, statements_since_last_asked

JOB = "queue_ext.job"
NOTHING = "CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"

#: How to add it, and how to remove it again.
ADDITIONS = {
    "index": (f"CREATE INDEX mine ON {JOB} (worker, (payload::text))", "DROP INDEX queue_ext.mine"),
    "index of our name": (
        f"""CREATE FUNCTION same(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN n; END';
            DROP INDEX queue_ext.job_parent; CREATE INDEX job_parent ON {JOB} (same(id))""",
        f"DROP FUNCTION same CASCADE; CREATE INDEX job_parent ON {JOB} (parent_id)",
    ),
    "check": (
        f"ALTER TABLE {JOB} ADD CONSTRAINT mine CHECK (true)",
        f"ALTER TABLE {JOB} DROP CONSTRAINT mine",
    ),
    "trigger": (
        f"{NOTHING}; CREATE TRIGGER mine AFTER DELETE ON {JOB} EXECUTE FUNCTION nothing()",
        "DROP FUNCTION nothing CASCADE",
    ),
    "rule": (
        f"CREATE RULE mine AS ON DELETE TO {JOB} DO ALSO NOTIFY mine",
        f"DROP RULE mine ON {JOB}",
    ),
    "foreign key": (f"CREATE TABLE mine (job bigint REFERENCES {JOB})", "DROP TABLE mine"),
    "default": (f"ALTER TABLE {JOB} ADD mine int DEFAULT 7", f"ALTER TABLE {JOB} DROP mine"),
    "identity": (
        f"ALTER TABLE {JOB} ADD mine int GENERATED ALWAYS AS IDENTITY",
        f"ALTER TABLE {JOB} DROP mine",
    ),
    "generated column": (
        f"ALTER TABLE {JOB} ADD mine int GENERATED ALWAYS AS (attempt + 1) STORED",
        f"ALTER TABLE {JOB} DROP mine",
    ),
    "domain": (
        f"CREATE DOMAIN mine AS int; ALTER TABLE {JOB} ADD mine mine",
        "DROP DOMAIN mine CASCADE",
    ),
    "row security": (
        f"ALTER TABLE {JOB} ENABLE ROW LEVEL SECURITY",
        f"ALTER TABLE {JOB} DISABLE ROW LEVEL SECURITY",
    ),
}


@pytest.fixture
def q(new_database):
    """It has used the direct writes, and so knows the table as it was installed."""
    q = new_database()
    churn(q)
    assert statements_since_last_asked(q) == set()
    return q


@pytest.fixture
def admin(server, q):
    with server.client(q.db.info.dbname) as admin:
        yield admin


@pytest.mark.parametrize("addition", ADDITIONS)
def test_the_general_path_is_taken_for_as_long_as_it_is_there(q, admin, addition):
    for statement, writes in zip(ADDITIONS[addition], [EVERY_WRITE, set()], strict=True):
        admin.run(statement)
        churn(q)
        assert statements_since_last_asked(q) == writes
        check_indexes(admin)


@pytest.mark.parametrize(
    "predicate",
    [
        "shelf = 'q'",
        "attempt = 1",
        "shelf = 'q' AND attempt = 1",
        "worker IS NULL",
        "token IS NOT NULL",
    ],
)
def test_one_of_our_indexes_that_is_made_anew_lists_the_rows_that_it_says(q, admin, predicate):
    admin.run(
        f"DROP INDEX queue_ext.job_parent; CREATE INDEX job_parent ON {JOB} (id) WHERE {predicate}"
    )
    churn(q)
    q.push_many(3, group_key="g")
    assert statements_since_last_asked(q) == set()
    check_indexes(admin)
    query = f"SELECT count(*) FROM {JOB} WHERE {predicate}"
    admin.run("SET enable_indexscan = off; SET enable_bitmapscan = off")
    expected = admin.value(query)
    admin.run("RESET ALL; SET enable_seqscan = off")
    assert admin.value(f"{query} AND id > 0") == expected > 0


def test_an_index_counts_from_its_creation_to_its_rollback_in_ones_own_transaction(q):
    with q.db.transaction(force_rollback=True):
        churn(q)
        q.run(ADDITIONS["index"][0])
        churn(q)
        check_indexes(q)
    assert statements_since_last_asked(q) == EVERY_WRITE
    churn(q)
    assert statements_since_last_asked(q) == set()


@pytest.mark.parametrize(
    ("addition", "sqlstate"),
    [
        (f"ALTER TABLE {JOB} ADD CHECK (queue <> 'new')", "23514"),
        (f"CREATE UNIQUE INDEX ON {JOB} (queue) WHERE queue = 'new'", "23505"),
        (f"TRUNCATE {JOB}; ALTER TABLE {JOB} ALTER parent_id SET NOT NULL", "23502"),
        # One of our own names, for an index that is not ours.
        (
            f"""DROP INDEX queue_ext.job_parent;
                CREATE UNIQUE INDEX job_parent ON {JOB} (queue) WHERE queue = 'new'""",
            "23505",
        ),
    ],
)
def test_a_constraint_refuses_a_push(q, admin, addition, sqlstate):
    admin.run(addition)
    with pytest.raises(psycopg.IntegrityError) as refusal:
        q.push_many(2, queue="new")
    assert (refusal.value.sqlstate, q.depth("new")) == (sqlstate, 0)


def test_a_trigger_fires_for_each_push_claim_and_ack(q, admin):
    admin.run(
        f"""CREATE TABLE audit (n serial, what text);
            CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO public.audit (what) VALUES (tg_op); RETURN NULL; END';
            CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON {JOB}
                FOR EACH ROW EXECUTE FUNCTION audit()"""
    )
    q.queue = "new"
    q.next(q.start_job())
    assert q.column("SELECT what FROM audit ORDER BY n") == ["INSERT", "UPDATE", "DELETE"]


def test_a_column_of_the_users_keeps_its_values(q, admin):
    admin.run(
        f"ALTER TABLE {JOB} ADD mine int DEFAULT 7; ALTER TABLE {JOB} ALTER mine DROP DEFAULT"
    )
    old, new = q.take().id, q.push()
    assert statements_since_last_asked(q) == set()
    assert q.column(f"SELECT mine FROM {JOB} WHERE id = ANY (%s) ORDER BY id", [old, new]) == [
        7,
        None,
    ]


def test_a_published_table_needs_its_replica_identity(q, admin):
    job = q.take()
    admin.run(f"CREATE PUBLICATION p FOR ALL TABLES; ALTER TABLE {JOB} REPLICA IDENTITY NOTHING")
    for call in [q.take, lambda: q.ack(job.receipt)]:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="replica identity"):
            call()


@pytest.mark.parametrize(
    "command",
    [
        f"REINDEX TABLE CONCURRENTLY {JOB}",
        "REINDEX INDEX CONCURRENTLY queue_ext.job_lane",
        f"CREATE INDEX CONCURRENTLY ON {JOB} (lease_until)",
    ],
)
def test_jobs_that_change_in_each_phase_of_a_concurrent_build_are_in_the_index(
    server, q, admin, command
):
    """Two transactions take turns to hold the build up, each time that it waits."""
    holders = [server.client(q.db.info.dbname) for _ in range(2)]
    hold = f"BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK {JOB} IN ROW EXCLUSIVE MODE; SELECT 1"
    holders[0].run(hold)
    build, phases = admin.background.submit(admin.run, command), 0
    is_held_up = "SELECT %s = ANY (pg_blocking_pids(%s))"
    while True:
        wait_until(lambda: build.done() or q.value(is_held_up, holders[0].pid, admin.pid))
        if build.done():
            break
        churn(q)
        holders.reverse()
        holders[0].run(hold)
        holders[1].rollback()
        phases += 1
    build.result()
    for holder in holders:
        holder.db.close()
    assert phases >= 3
    churn(q)
    check_indexes(admin)


@pytest.mark.parametrize(
    "command", [f"VACUUM FULL {JOB}", f"REINDEX TABLE {JOB}", f"TRUNCATE {JOB}"]
)
def test_the_direct_writes_go_on_after_the_table_is_rebuilt(q, admin, command):
    admin.run(command)
    churn(q)
    assert statements_since_last_asked(q) == set()
    check_indexes(admin)
