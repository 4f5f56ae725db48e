"""What PostgreSQL does besides storing a row, it does for the direct writes too."""

import pytest
from psycopg.errors import SerializationFailure

from harness import Queue, wait_until

#: What two transactions each look for, and then each change so that the other's answer is wrong.
SKEWS = {
    "push": ("ready", lambda q, _: q.push()),
    "push_many": ("ready", lambda q, _: q.push_many(5)),
    "claim": ("running", lambda q, job: q.take(queue=job.queue)),
    "ack": ("running", lambda q, job: q.ack_all(job)),
}


@pytest.mark.plain_only
@pytest.mark.parametrize("call", SKEWS)
def test_serializable_refuses_a_write_skew(q, connect, call):
    state, change = SKEWS[call]
    clients = {name: Queue(connect()) for name in "ab"}
    for name in clients:
        q.push_many(2, queue=name)
    jobs = {name: q.take(queue=name) for name in clients}
    for client in clients.values():
        client.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
        assert client.count(state) == 2
    with pytest.raises(SerializationFailure):
        for name, client in clients.items():
            change(client, jobs[name])
        for client in clients.values():
            client.commit()


@pytest.mark.plain_only
def test_serializable_counts_an_ack_that_found_no_job_as_a_read(q, connect):
    """The second comes after the first, which saw the receipt as stale, and before it too."""
    q.run("CREATE TABLE flag (is_set boolean)")
    q.push()
    first, second = Queue(connect()), Queue(connect())
    for client in (first, second):
        client.run("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert second.run("TABLE flag") == []
    with pytest.raises(SerializationFailure):
        assert not first.ack(second.take().receipt)
        first.run("INSERT INTO flag VALUES (true)")
        second.commit()
        first.commit()


@pytest.mark.plain_only
def test_the_statistics_count_every_change(q):
    q.begin()
    q.push()
    q.push_many(9)
    q.ack_all(*q.claim(7)[:4])
    counts = """SELECT n_tup_ins, n_tup_upd, n_tup_hot_upd, n_tup_del FROM pg_stat_xact_user_tables
                WHERE relid = 'queue_ext.job'::regclass"""
    assert q.run(counts) == [(10, 7, 7, 4)]


def test_autovacuum_comes_for_the_dead_rows(server, new_database):
    q = new_database()
    q.run("ALTER TABLE queue_ext.job SET (autovacuum_vacuum_insert_threshold = -1)")
    q.push_many(6000)
    assert len(q.work(6000)) == 6000
    server.settings["autovacuum_naptime"] = 1
    server.reload()
    vacuums = "SELECT autovacuum_count FROM pg_stat_user_tables WHERE relname = 'job'"
    wait_until(lambda: q.value(vacuums), timeout=60, interval=0.1)


def test_a_payload_from_a_users_table_is_stored_anew(q):
    """It arrives as a pointer into that table's TOAST storage."""
    q.run(
        """CREATE TABLE mine AS
           SELECT jsonb_agg(md5(i::text)) AS payload FROM generate_series(1, 3000) i"""
    )
    expected = q.value("SELECT payload FROM mine")
    q.run("SELECT queue_push(payload), (SELECT count(*) FROM queue_push_many(payload)) FROM mine")
    q.run("DROP TABLE mine")
    assert q.work(5000) == [expected, *expected]


def test_a_claim_is_not_planned_again_for_each_search_path_of_a_connection(new_database):
    q = new_database()
    q.push_many(40)
    q.run("CREATE SCHEMA tenant_0; CREATE SCHEMA tenant_1; CREATE SCHEMA tenant_2")
    for turn in range(40):
        q.run(f"SET search_path = tenant_{turn % 3}, public")
        q.take()
    plans = "SELECT sum(plans), sum(calls) FROM pg_stat_statements WHERE query ~ '^SELECT due_at'"
    ((plans, calls),) = q.run(
        f"{plans} AND dbid = (SELECT oid FROM pg_database WHERE datname = %s)", q.db.info.dbname
    )
    assert plans <= 4 and calls >= 40
