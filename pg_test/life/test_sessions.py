"""Callers share nothing but the tables, and their sessions' settings change nothing."""

import re
import time
from pathlib import Path

import pytest

from harness import wait_until
from pg_test.life.helpers import value, work

DECOYS = """
    CREATE SCHEMA decoy;
    CREATE FUNCTION decoy.trap() RETURNS timestamptz LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'a decoy was called'; END $$;
    CREATE FUNCTION decoy.now() RETURNS timestamptz RETURN decoy.trap();
    CREATE FUNCTION decoy.clock_timestamp() RETURNS timestamptz RETURN decoy.trap();
    DO $$
    DECLARE
        name text;
    BEGIN
        FOR name IN SELECT relname FROM pg_class
                    WHERE relnamespace = 'queue_ext'::regnamespace OR relname LIKE 'queue\\_%' LOOP
            EXECUTE format('CREATE TABLE decoy.%I (); CREATE TEMP TABLE %1$I ()', name);
        END LOOP;
        FOREACH name IN ARRAY '{text, int8, int4, int2, timestamptz}'::text[] LOOP
            EXECUTE format('CREATE FUNCTION decoy.eq(%s, %1$s) RETURNS bool
                                RETURN decoy.trap() IS NULL;
                            CREATE OPERATOR decoy.= (function = decoy.eq,
                                leftarg = %1$s, rightarg = %1$s)', name);
        END LOOP;
    END $$
"""


@pytest.mark.parametrize("search_path", ["''", "decoy, pg_temp, pg_catalog"])
def test_the_search_path_has_no_effect(db, search_path):
    db.execute(DECOYS)
    db.execute(f"SET search_path = {search_path}")
    db.execute("SELECT public.queue_configure('default', concurrency => 5, rate_limit => 100)")
    first = value(db, "SELECT public.queue_push('1', group_key => 'g', dedupe_key => 'k')")
    db.execute("SELECT public.queue_push('2', group_key => 'g', reply_to => 'default')")
    db.execute("SELECT public.queue_push('3', priority => 1, depends_on => ARRAY[%s])", [first])
    db.execute("SELECT public.queue_maintain()")

    work_one = "SELECT payload, public.queue_ack(receipt) FROM public.queue_claim('w')"
    done = [db.execute(work_one).fetchone() for _ in range(4)]
    assert all(acked for _, acked in done)
    one, two, reply, three = (payload for payload, _ in done)
    assert (one, two, reply["payload"], three) == (1, 2, 2, 3)
    assert value(db, "SELECT count(*) FROM public.queue_jobs") == 0


@pytest.mark.parametrize(
    "condition",
    ["payload->>'t' = 'a' AND queue_cancel(id)", "queue_cancel(id) AND payload->>'t' = 'a'"],
)
def test_a_call_in_a_where_clause_runs_after_the_other_conditions(db, condition):
    db.execute("""SELECT queue_push_many('[{"t": "a"}, {"t": "b"}, {"t": "a"}, {}]')""")
    assert value(db, f"SELECT count(*) FROM queue_jobs WHERE {condition}") == 2
    assert work(db, n=10) == [{"t": "b"}, {}]


@pytest.mark.parametrize(
    "options",
    [
        "queue => 'new'",
        "queue => 'limited'",
        "queue => 'new', group_key => 'same'",
        "queue => 'new', dedupe_key => pg_backend_pid()::text",
        "queue => 'new', depends_on => '{1}'",
    ],
)
def test_producers_do_not_wait_for_each_other(db, connect, options):
    db.execute("SELECT queue_configure('limited', concurrency => 1, rate_limit => 1)")
    assert value(db, "SELECT queue_push('0')") == 1
    producers = [connect(autocommit=False, options="-c lock_timeout=5s") for _ in range(10)]
    # One thread runs them all, so a wait for an open transaction could only time out.
    for producer in producers:
        producer.execute(f"SELECT queue_push('1', {options})")
    for producer in reversed(producers):
        producer.commit()
    assert value(db, "SELECT count(*) FROM queue_jobs") == 11


@pytest.mark.preload_only
def test_idle_waiting_claims_sleep(db, connect):
    def wake_ups():
        statuses = (Path(f"/proc/{w.info.backend_pid}/status").read_text() for w in waiters)
        return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", s)[1]) for s in statuses)

    waiters = [connect() for _ in range(100)]
    for waiter in waiters:
        waiter.pgconn.send_query(b"SELECT id FROM queue_claim('w', wait => '60 s')")
    asleep = """SELECT count(*) FROM pg_stat_activity
                WHERE datname = current_database() AND wait_event_type = 'Extension'
                  AND backend_type = 'client backend'"""
    wait_until(lambda: value(db, asleep) == 100)

    started, before = time.monotonic(), wake_ups()
    time.sleep(2)  # The span that is measured, not a wait for anything.
    each = (wake_ups() - before) / 100
    assert each <= 2 * (time.monotonic() - started)

    db.execute("SELECT queue_push_many(jsonb_agg(n)) FROM generate_series(1, 100) n")
    assert all(waiter.pgconn.get_result().ntuples == 1 for waiter in waiters)
