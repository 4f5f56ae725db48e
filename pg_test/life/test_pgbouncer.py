"""Behind PgBouncer in transaction mode everything works: no state belongs to a connection."""

from contextlib import ExitStack

from psycopg.pq import ExecStatus

from harness import PgBouncer, Queue
from pg_test.life.specimen import fill

CLIENTS = 2000
POOL = 20


def all_at_once(clients, query, arguments):
    """Every client sends its query before the first answer is read."""
    for client, argument in zip(clients, arguments, strict=True):
        client.pgconn.send_query_params(query.encode(), [str(argument).encode()])
    rows = []
    for client in clients:
        result = client.pgconn.get_result()
        assert result.status == ExecStatus.TUPLES_OK, result.error_message
        assert result.ntuples == 1
        rows.append([result.get_value(0, column).decode() for column in range(result.nfields)])
        assert client.pgconn.get_result() is None
    return list(zip(*rows, strict=True))


def test_two_thousand_clients_on_a_pool_of_twenty(cluster, dbname, q):
    with PgBouncer(cluster, pool_size=POOL) as pooler, ExitStack() as stack:
        clients = [stack.enter_context(pooler.connect(dbname)) for _ in range(CLIENTS)]
        [pushed] = all_at_once(clients, "SELECT queue_push($1)", range(CLIENTS))
        claim = "SELECT id, receipt, pg_backend_pid() FROM queue_claim($1)"
        claimed, receipts, claimers = all_at_once(clients, claim, range(CLIENTS))
        ack = "SELECT queue_ack($1), pg_backend_pid()"
        acked, ackers = all_at_once(clients, ack, receipts)

    assert len(set(pushed)) == CLIENTS
    assert sorted(claimed) == sorted(pushed)
    assert set(acked) == {"t"}
    assert claimers != ackers
    assert len({*claimers, *ackers}) <= POOL
    assert q.count() == 0


def test_every_feature_with_a_new_backend_for_each_transaction(cluster, dbname):
    with (
        PgBouncer(cluster, settings={"server_lifetime": 0}) as pooler,
        pooler.connect(dbname, prepare_threshold=None) as db,
    ):
        q = Queue(db)
        assert q.value("SELECT pg_backend_pid()") != q.value("SELECT pg_backend_pid()")
        fill(q).check(q)
