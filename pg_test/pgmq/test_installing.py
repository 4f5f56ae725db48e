"""Installing the extension, and dumping and restoring what it holds."""

import psycopg
import pytest

from harness import Queue
from pg_test.pgmq.support import Client, sqlstate, with_real_pgmq
from pg_test.security.scripts import assert_no_trap_is_sprung_or_bound, lay_traps

pytestmark = pytest.mark.preload_only

EVERYTHING = """
    SELECT pgmq.create_unlogged('Größe'), pgmq.bind_topic('logs.#', 'mail');
    SELECT pgmq.enable_notify_insert('mail', 0);
    SELECT pgmq.send_batch('mail', ARRAY['1', '2', '3', NULL]::jsonb[],
                           ARRAY['{"h": 1}', NULL, '[]', '4']::jsonb[]);
    SELECT pgmq.archive('mail', msg_id) FROM pgmq.read('mail', 3600, 1);
    SELECT pgmq.read('mail', 3600, 1), pgmq.send('größe', '5', 3600), pgmq.send('größe', '6')"""


def contents(client):
    tables = ["q_mail", "a_mail", "q_größe", "meta", "notify_insert_throttle", "_bindings"]
    totals = {row.queue_name: row.total_messages for row in client.pgmq("metrics_all")}
    nulls = client.column("SELECT msg_id FROM pgmq.q_mail WHERE message IS NULL")
    return [client.table(table) for table in tables], totals, nulls


def test_it_is_refused_beside_real_pgmq_with_a_hint(cluster):
    dbname = with_real_pgmq(cluster)
    with cluster.connect(dbname) as db, pytest.raises(psycopg.errors.DuplicateSchema) as caught:
        db.execute("CREATE EXTENSION queue_ext_pgmq CASCADE")
    assert "docs/migrating.md" in caught.value.diag.message_hint
    cluster.drop_database(dbname)


def test_it_works_with_queue_ext_in_any_schema_and_an_empty_search_path(db):
    db.execute("""DROP EXTENSION queue_ext; CREATE SCHEMA "an other";
                  CREATE EXTENSION queue_ext SCHEMA "an other";
                  CREATE EXTENSION queue_ext_pgmq; SET search_path = ''""")
    client = Client(db)
    client.run(f"SELECT pgmq.create('mail'); {EVERYTHING}")
    assert contents(client)[1] == {"mail": 4, "Größe": 2}


def test_neither_the_script_nor_a_call_uses_a_look_alike(db):
    q = Queue(db)
    lay_traps(q)
    q.run("CREATE EXTENSION queue_ext_pgmq; SET search_path = public, pg_catalog")
    calls = ["create('mail')", "bind_topic('#', 'mail')", "enable_notify_insert('mail')"]
    calls += ["send_topic('a', '1')", "read_grouped('mail', 0, 1)", "set_vt('mail', 1, 0)"]
    calls += ["metrics_all()", "test_routing('a')", "list_notify_insert_throttles()", "pop('mail')"]
    calls += ["send('mail', '1')", "q_mail", "archive('mail', 2)", "a_mail", "drop_queue('mail')"]
    assert all(q.run(f"SELECT * FROM pgmq.{call}") for call in calls)
    assert_no_trap_is_sprung_or_bound(q)


def test_dropping_it_leaves_the_jobs(mq):
    msg_id = mq.send()
    assert sqlstate(mq, "DROP EXTENSION queue_ext_pgmq") == "2BP01"
    mq.run("DROP EXTENSION queue_ext_pgmq CASCADE; CREATE EXTENSION queue_ext_pgmq")
    mq.pgmq("create", "mail")
    assert [row.msg_id for row in mq.table("q_mail")] == [msg_id]


@pytest.mark.parametrize("way", ["psql", "parallel", "by the database's owner"])
def test_a_dump_and_restore_keeps_everything(mq, another, cluster, dbname, way):
    mq.run(EVERYTHING)
    worker = another(("work", "größe")).db.info.user
    before, copy = contents(mq), cluster.create_database(extension=False)
    if way == "parallel":
        cluster.run("pg_dump", "--format=directory", "--file", copy, dbname)
        cluster.run("pg_restore", "--exit-on-error", "--jobs=4", "--dbname", copy, copy)
    else:
        user = "postgres" if way == "psql" else another(None).db.info.user
        mq.run(f"ALTER DATABASE {dbname} OWNER TO {user}")
        dump = cluster.run("pg_dump", "--username", user, dbname)
        assert dump.stderr == ""
        cluster.run("psql", "-X", "--set=ON_ERROR_STOP=1", dbname=copy, input=dump.stdout)

    with (
        Client(cluster.connect(copy)) as restored,
        Client(cluster.connect(copy, worker)) as limited,
    ):
        assert contents(restored) == before
        restored.queue, limited.queue = "mail", "größe"
        assert (restored.read(), limited.read()) == ([3, None], [6])
        assert len(limited.table("q_größe")) == 2
        assert sqlstate(limited, "TABLE pgmq.q_mail") == "42501"
        assert sqlstate(restored, "DELETE FROM pgmq.q_mail") == "0A000"

        restored.run('LISTEN "pgmq.q_mail.INSERT"')
        assert restored.pgmq("send_topic", "logs.x", "7") == [(1,)]
        assert len(list(restored.db.notifies(timeout=0))) == 1
        assert restored.table("q_mail")[-1].msg_id > 6
    cluster.drop_database(copy)


def test_creating_a_queue_again_makes_what_replication_did_not_bring(mq):
    mq.send()
    mq.run("DROP VIEW pgmq.q_mail, pgmq.a_mail; DROP SEQUENCE queue_ext_pgmq.sent_mail")
    mq.run("SELECT pgmq.create(queue_name) FROM pgmq.list_queues()")
    assert mq.read() == ["message"]
