"""pg_dump and pg_upgrade carry over every job, setting, schedule and grant."""

from contextlib import closing

import pytest

from harness import Cluster, Queue
from harness.system import postgres_home
from pg_test.life.specimen import fill

FORMATS = {
    "plain": (["--format=plain"], ["psql", "-X", "--set=ON_ERROR_STOP=1", "--file"]),
    "custom": (["--format=custom"], ["pg_restore", "--exit-on-error", "--single-transaction"]),
    "parallel": (["--format=directory", "-j2"], ["pg_restore", "--exit-on-error", "-j2"]),
}

#: PostgreSQL 15.20 stamps this option on every table's columns, and 18.6 refuses to restore it.
FORGET_COLUMN_VERSIONS = """
    UPDATE pg_attribute SET attoptions = NULL
    WHERE cardinality(attoptions) = 1 AND attoptions[1] LIKE 'pg_attver=%'
"""


def dump_and_restore(cluster, dbname, format):
    dump, restore = FORMATS[format]
    copy = cluster.create_database(extension=False)
    assert cluster.run("pg_dump", *dump, f"--file={copy}.dump", dbname).stderr == ""
    assert cluster.run(*restore, f"{copy}.dump", f"--dbname={copy}").stderr == ""
    return copy


@pytest.mark.parametrize("format", FORMATS)
def test_dump_and_restore(cluster, dbname, q, format):
    specimen = fill(q)
    copy = dump_and_restore(cluster, dbname, format)
    with cluster.client(copy) as restored:
        specimen.check(restored)
        if cluster.preload:
            restored.await_worker()
    cluster.drop_database(copy)


@pytest.mark.preload_only
def test_dump_and_restore_from_a_schema_of_its_own(cluster, dbname, db):
    db.execute('DROP EXTENSION queue_ext; CREATE SCHEMA "My Jobs"; SET search_path = "My Jobs"')
    db.execute('GRANT USAGE ON SCHEMA "My Jobs" TO PUBLIC')
    db.execute('CREATE EXTENSION queue_ext SCHEMA "My Jobs"')
    specimen = fill(Queue(db, "My Jobs"))
    copy = dump_and_restore(cluster, dbname, "custom")
    with cluster.connect(copy) as restored:
        restored.execute('SET search_path = "My Jobs"')
        specimen.check(Queue(restored, "My Jobs"))
    cluster.drop_database(copy)


@pytest.mark.preload_only
@pytest.mark.parametrize("order", [list, reversed], ids=["forwards", "backwards"])
def test_chores_do_no_harm_to_a_restore_that_is_half_done(cluster, dbname, q, order):
    """A restore commits table by table, in any order, and the worker may visit in between."""
    specimen = fill(q)
    copy = cluster.create_database()
    cluster.run("pg_dump", "--format=custom", f"--file={copy}.dump", dbname)
    entries = cluster.run("pg_restore", "--list", f"{copy}.dump").stdout.splitlines()
    tables = [entry for entry in entries if "TABLE DATA" in entry]
    rest = [entry for entry in entries if entry not in tables]

    with cluster.client(copy) as restored:
        for part in [*order(tables), "\n".join(rest)]:
            (cluster.dir / f"{copy}.list").write_text(part)
            cluster.run("pg_restore", "-e", f"-L{copy}.list", f"--dbname={copy}", f"{copy}.dump")
            restored.maintain()
        specimen.check(restored)
    cluster.drop_database(copy)


@pytest.mark.slow
def test_pg_upgrade_from_15_to_18():
    for major in (15, 18):
        if not any(postgres_home(major).rglob("queue_ext.control")):
            pytest.skip(f"needs `make build PG={major}`")

    with Cluster(major=15) as old, closing(Cluster(major=18)) as new:
        with old.client(old.create_database("app")) as q:
            specimen = fill(q)
            # Due all the time: the worker must not write while pg_upgrade runs either server.
            with old.client(old.create_database("busy")) as busy:
                busy.schedule("tick", "* * * * * *", "0", overlap=True)
                busy.run("CREATE EXTENSION queue_ext_pgmq; SELECT pgmq.create('mail')")
                busy.run("SELECT pgmq.send_batch('mail', '{1, 2}'); SELECT pgmq.read('mail', 0, 1)")
        for name in ["app", "busy"]:
            with old.connect(name) as db:
                db.execute(FORGET_COLUMN_VERSIONS)
        old.stop()
        new.start()
        new.stop()
        new.run(
            "pg_upgrade",
            *("--old-bindir", old.bin_dir, "--old-datadir", old.data_dir),
            *("--new-bindir", new.bin_dir, "--new-datadir", new.data_dir),
            *("--old-port", str(old.port), "--new-port", str(new.port), "--no-sync"),
        )
        new.start()
        with new.client("app") as q:
            assert q.db.info.server_version // 10000 == 18
            specimen.check(q)
            q.await_worker()
        with new.client("busy") as busy:
            assert busy.run("SELECT message, read_ct FROM pgmq.q_mail ORDER BY 1") == [
                (1, 1),
                (2, 0),
            ]
            assert busy.value("SELECT total_messages FROM pgmq.metrics('mail')") == 2
