"""The worker serves every database, whatever is done to it, and is never in the way."""

import psycopg
import pytest

from harness import Cluster, Queue, wait_until
from pg_test.life.helpers import (
    abandon_last_attempt,
    await_worker,
    claim,
    health,
    push_many,
    state,
    value,
    work,
)
from pg_test.life.specimen import fill

#: Each second brings 1.2 s of work, so the worker is never done.
ENDLESS_CHORE = """
    CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_catalog.pg_sleep(0.04);
        RETURN NULL;
    END $$;
    CREATE TRIGGER slowly AFTER INSERT ON queue_ext.job EXECUTE FUNCTION slowly();
    SELECT queue_schedule(n::text, '* * * * * *', '0', overlap => true)
    FROM generate_series(1, 30) n
"""


@pytest.fixture
def visited(cluster):
    """A database without clients, in which the worker is busy right now."""
    name = cluster.create_database()
    with cluster.connect(name) as db:
        db.execute(ENDLESS_CHORE)
        busy = "SELECT FROM pg_stat_activity WHERE datname = %s AND wait_event = 'PgSleep'"
        wait_until(lambda: db.execute(busy, [name]).rowcount, timeout=60)
    yield name
    for leftover in [name, f"{name}_2"]:
        cluster.drop_database(leftover)


@pytest.mark.preload_only
@pytest.mark.parametrize(
    ("command", "remaining"),
    [
        ("DROP DATABASE {0}", 0),
        ("ALTER DATABASE {0} RENAME TO {0}_2", 1),
        ("CREATE DATABASE {0}_2 TEMPLATE {0}", 2),
    ],
    ids=["drop", "rename", "template"],
)
def test_a_busy_worker_is_not_in_the_way(cluster, db, visited, command, remaining):
    db.execute(command.format(visited))
    names = "SELECT datname FROM pg_database WHERE datname IN (%s, %s)"
    found = db.execute(names, [visited, f"{visited}_2"]).fetchall()
    assert len(found) == remaining
    for (name,) in found:
        with cluster.connect(name) as other:
            await_worker(other)
    await_worker(db)


def test_a_copy_of_a_database_shares_nothing_with_it(cluster):
    original = cluster.create_database()
    with cluster.connect(original) as db:
        specimen = fill(Queue(db))
    with cluster.connect() as admin:
        admin.execute(f"CREATE DATABASE {original}_2 TEMPLATE {original}")
    for name in [original, f"{original}_2"]:
        with cluster.connect(name) as db:
            specimen.check(Queue(db))
        cluster.drop_database(name)


def test_more_databases_than_worker_slots_are_all_served_also_after_a_restart():
    settings = {"max_worker_processes": 2, "max_logical_replication_workers": 0}
    with Cluster(preload=False, settings=settings) as cluster:
        jobs = {}
        for _ in range(6):
            with cluster.connect(name := cluster.create_database()) as db:
                jobs[name] = abandon_last_attempt(db)
        cluster.preload = True
        cluster.restart()
        for name, job in jobs.items():
            with cluster.connect(name) as db:
                wait_until(lambda: state(db, job) == "dead")  # noqa: B023
                await_worker(db)


def test_drop_and_create_extension_leave_no_stale_floor_plan_or_setting(cluster, db, connect):
    old = connect()
    for _ in range(3):
        # Each round's job sorts before all that the previous round has claimed.
        old.execute("SELECT queue_push('\"early\"', run_at => '2000-01-01')")
        assert work(old, n=10) == ["early"]
        push_many(old, 20)
        assert len(work(old, n=100)) == 20
        old.execute("SELECT queue_pause('default')")
        assert claim(old) == []
        if cluster.preload:
            await_worker(old)

        db.execute("DROP EXTENSION queue_ext")
        with pytest.raises(psycopg.errors.UndefinedFunction):
            claim(old)
        db.execute("CREATE EXTENSION queue_ext")
        assert value(old, "SELECT count(*) FROM queue_jobs") == 0


def test_a_restore_over_the_live_database_hides_no_job(cluster, dbname, db):
    push_many(db, 3)
    cluster.run("pg_dump", "--format=custom", f"--file={dbname}.dump", dbname)
    for _ in range(2):
        assert work(db, n=10) == [1, 2, 3]
        cluster.run("pg_restore", "--clean", "-e", f"--dbname={dbname}", f"{dbname}.dump")


def test_drop_extension_in_a_transaction_with_work_left_for_its_commit(db):
    with db.transaction():
        first = value(db, "SELECT queue_push('1', group_key => 'g')")
        db.execute("SELECT queue_push('2', group_key => 'g', depends_on => ARRAY[%s])", [first])
        db.execute("DROP EXTENSION queue_ext; CREATE EXTENSION queue_ext")
    assert value(db, "SELECT count(*) FROM queue_jobs") == 0


@pytest.mark.preload_only
def test_drop_extension_neither_deadlocks_with_the_worker_nor_upsets_it(cluster, db, visited):
    logged = len(cluster.log())
    with cluster.connect(visited) as busy:
        for _ in range(10):
            busy.execute("DROP EXTENSION queue_ext CASCADE")
            busy.execute("CREATE EXTENSION queue_ext")
            busy.execute("SELECT queue_schedule('tick', '* * * * * *', '0')")
            abandon_last_attempt(busy)
        await_worker(busy)
        assert health(busy)["chores"]
    assert "deadlock" not in cluster.log()[logged:]
    assert "exited with exit code" not in cluster.log()[logged:]


@pytest.mark.preload_only
@pytest.mark.parametrize(
    "setting",
    [
        "default_transaction_isolation = serializable",
        "default_transaction_read_only = on",
        "statement_timeout = 1",
        "search_path = ''",
    ],
)
def test_settings_of_the_database_do_not_affect_the_worker(dbname, db, setting):
    db.execute(f"""
        CREATE TABLE isolation (level text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM pg_catalog.pg_sleep(0.02);
            INSERT INTO public.isolation VALUES (current_setting('transaction_isolation'));
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT ON queue_ext.job EXECUTE FUNCTION note();
        ALTER DATABASE {dbname} SET {setting}
    """)
    # A worker that connected before the change does not have it.
    workers = (
        "SELECT FROM pg_stat_activity WHERE datname = %s AND backend_type = 'queue_ext worker'"
    )
    wait_until(lambda: not db.execute(workers, [dbname]).rowcount)
    db.execute("SELECT queue_schedule('tick', '* * * * * *', '0')")
    levels = wait_until(lambda: db.execute("SELECT DISTINCT level FROM isolation").fetchall())
    assert levels == [("read committed",)]
    assert health(db)["chores"]
    db.execute(f"ALTER DATABASE {dbname} RESET ALL")
