"""Whatever the input, a call works or is refused in the contract's terms, and keeps data intact."""

from contextlib import contextmanager

import psycopg
import pytest

from harness import Queue
from pg_test.contract.surface import FUNCTIONS, VIEWS, Arguments, use_every_feature

DEEP = "[" * 2000 + "]" * 2000
ODD_VALUES = {
    "boolean": [True],
    "integer": [-(2**31), 32767, 2**31 - 1],
    "bigint": [-(2**63), -1, 0, 2**31, 2**63 - 1],
    "text": ["'\"\\%s{}$1", "\n", "\U0010ffff", "1.1", "-1.-1.-1", "9" * 40 + ".1", "é" * 5000],
    "name": ["", "no such role", "x" * 99],
    "jsonb": ["null", '""', "[[]]", "[1e1000]", DEEP],
    "interval": [
        "1 us",
        "99 years 11 months 29 days",
        "1 month -29 days",
        "-1 month 32 days",
        "2147483647 months",
        "-2147483648 days",
        "2147483647 months 2147483647 days 2562047788 hours",
        "1000000 months -30000000 days",
        "71582788 months -2147483640 days",
        "-100000000 days 2400000000 hours",
    ],
    "timestamp with time zone": ["4714-11-24 00:00+00 BC", "294276-12-31 23:59:59.999999+00"],
    "text[]": ["{{a,b},{c,d}}", "[-5:-4]={a,b}", "{default,default}", "{{{NULL}}}"],
    "bigint[]": ["{{1,1},{1,1}}", "[7:7]={1}", "{-9223372036854775808,9223372036854775807}"],
}
REFUSALS = {"22004", "22023", "54000", "42704"}


def churn(q):
    """Whatever was accepted must not break the calls that meet it later."""
    q.push_many(2)
    q.db.execute("SELECT queue_fail(receipt, 'no') FROM queue_claim('w')")
    q.db.execute("SELECT queue_ack(receipt, '1') FROM queue_claim('w', 2)")
    q.db.execute("SELECT queue_ack(receipt) FROM queue_claim('w', 99)")
    q.maintain()
    q.db.execute(";".join(f"TABLE queue_{view}" for view in VIEWS))


@pytest.mark.parametrize("function", [name for name in FUNCTIONS if FUNCTIONS[name]])
def test_odd_values_in_each_argument(q, function):
    signature = q.db.execute(
        """SELECT name, type::regtype::text
           FROM pg_proc, unnest(proargnames, proargtypes::oid[]) AS argument(name, type)
           WHERE proname = %s AND type IS NOT NULL""",
        [f"queue_{function}"],
    ).fetchall()
    assert signature
    q.db.execute("SET statement_timeout = '30 s'")
    surprises = []
    for argument, sql_type in signature:
        for value in ODD_VALUES[sql_type]:
            try:
                q.call(function, **Arguments(q).of(function, **{argument: value}))
            except psycopg.Error as error:
                if error.sqlstate not in REFUSALS:
                    surprises.append((argument, str(value)[:60], error.sqlstate, str(error)))
            else:
                churn(q)
    assert surprises == []


@pytest.mark.parametrize(
    "json",
    [
        "1.10",
        "123456789012345678901234567890.000",
        "null",
        "false",
        '"\\ud83d\\ude00 \\u0001 \\\\ \\""',
        "[]",
        '{"": {"id": [1.0, 1e-40, -0.0]}}',
        pytest.param(DEEP, id="deep"),
    ],
)
def test_json_comes_back_identical(q, json):
    identical = q.value("SELECT %s::jsonb::text", json)

    job_id = q.call("push", json, reply_to="replies").fetchone()[0]
    assert q.value("SELECT payload::text FROM queue_jobs WHERE id = %s", job_id) == identical
    receipt, payload = q.db.execute(
        "SELECT receipt, payload::text FROM queue_claim('w')"
    ).fetchone()
    assert payload == identical
    q.ack(receipt, json)
    assert q.value("SELECT result::text FROM queue_result(%s)", job_id) == identical
    reply = """SELECT ARRAY[payload->'payload', payload->'result']::text[]
               FROM queue_claim('w', queue => 'replies')"""
    assert q.value(reply) == [identical] * 2

    q.call("push_many", f"[{json}, {json}]")
    q.push(dedupe_key="k")
    q.call("push", json, dedupe_key="k", on_duplicate="replace")
    q.db.execute("SET queue_ext.schedule_clock = '2091-01-01 00:30+00'")
    q.schedule("tick", "@hourly", json)
    assert q.value("SELECT payload::text FROM queue_schedules") == identical
    q.db.execute("SET queue_ext.schedule_clock = '2091-01-01 01:30+00'")
    q.maintain()
    assert q.column("SELECT payload::text FROM queue_claim('w', 9)") == [identical] * 4


def test_every_name_is_its_own_queue(q):
    names = ["a", "A", "a ", " a", "%", "_", "a'b", 'a"b', "a;--", "a\\", "{a,b}", "NULL", "\n"]
    names += ["очередь", "队列", "🙂", "\u00e9", "e\u0301", "x" * 254 + "1", "x" * 254 + "2"]
    ids = {name: q.push(queue=name) for name in names}
    assert {row.queue: row.ready for row in q.view("stats")} == dict.fromkeys(names, 1)
    for name, job_id in ids.items():
        assert [(job.id, job.queue) for job in q.claim(9, queue=name)] == [(job_id, name)]


@pytest.mark.parametrize("text", ["'; -- \" \\ %s $1 {,}", "Задача 🙂"])
def test_every_feature_takes_any_text(q, text):
    use_every_feature(q, text)


@contextmanager
def database_in(cluster, encoding, client_encoding):
    with cluster.connect() as admin:
        admin.execute(f"CREATE DATABASE encoded ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    try:
        with cluster.connect("encoded", client_encoding=client_encoding) as db:
            db.execute("CREATE EXTENSION queue_ext")
            yield db
    finally:
        cluster.drop_database("encoded")


@pytest.mark.parametrize(
    ("encoding", "text"), [("LATIN1", "Größe ÿ"), ("SQL_ASCII", "Größe €"), ("EUC_JP", "仕事")]
)
def test_a_database_that_is_not_utf8(cluster, encoding, text):
    with database_in(cluster, encoding, "UTF8") as db:
        q = Queue(db)
        use_every_feature(q, text)
        for function, argument in [
            ("ack", "receipt"),
            ("purge", "state"),
            ("schedule", "cron"),
            ("schedule", "timezone"),
        ]:
            with pytest.raises(psycopg.errors.InvalidParameterValue, match=argument):
                q.call(function, **Arguments(q).of(function, **{argument: text}))

        job = Arguments(q).job
        q.fail(job.receipt, text * 9000)
        assert (text * 9000).startswith(q.job(job.id).error)

        lost = q.push(queue=text, max_attempts=1, reply_to=text)
        q.take(worker=text, queue=text, lease="1 ms")
        q.await_chores(lambda: q.states(lost) == ["dead"])
        assert q.job(lost).errors[0]["worker"] == text


def test_sql_ascii_names_may_be_bytes_of_no_encoding(cluster):
    with database_in(cluster, "SQL_ASCII", "SQL_ASCII") as db:
        db.execute(r"SELECT queue_push('1', E'\xff'), queue_push('2', E'\xfe')")
        db.execute(r"SELECT queue_fail(receipt, E'\xfd') FROM queue_claim(E'\xfc', 9, E'\xff')")
        jobs = db.execute("SELECT queue, attempt, error FROM queue_jobs ORDER BY id")
        assert jobs.fetchall() == [(b"\xff", 1, b"\xfd"), (b"\xfe", 0, None)]
