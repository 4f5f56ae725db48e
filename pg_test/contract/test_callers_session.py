"""The caller's session does not upset a call, nor a call the caller's session."""

from harness import Queue


def test_planner_settings_at_first_use_bring_no_table_scans(q):
    q.db.execute("SET enable_indexscan = off; SET enable_indexonlyscan = off")
    q.db.execute("SET enable_tidscan = off")
    with q.db.transaction():
        q.configure("default", rate_limit=99)
        q.push_many(3)
        q.push(dedupe_key="k", group_key="g")
        scans = "SELECT sum(seq_scan) FROM pg_stat_xact_user_tables WHERE relname <> 'setting'"
        before = q.value(scans)
        acked, failed, extended = q.claim(3)
        assert q.ack(acked.receipt)
        assert q.fail(failed.receipt) == "retry"
        assert q.extend(extended.receipt, "1 h")
        assert q.cancel(q.push(dedupe_key="k"))
        assert q.value(scans) == before


def test_reading_uncommitted_claims_does_not_release_the_callers_snapshot(q, connect):
    """A limit is read under a snapshot whose xmin changes, which must not move the backend's.

    auto_explain makes it show, by registering another snapshot while that one is in use.
    """
    reader, rival, bystander = Queue(connect()), Queue(connect()), connect()
    q.configure("default", rate_limit=999)
    q.push_many(9)
    reader.db.execute("LOAD 'auto_explain'; SET auto_explain.log_nested_statements = on")
    for _ in range(3):  # Until its plans and catalog caches are warm.
        reader.take()

    def held_back_to():
        xmin = "SELECT backend_xmin::text::bigint FROM pg_stat_activity WHERE pid = %s"
        return q.value(xmin, reader.db.info.backend_pid)

    with reader.db.transaction():
        reader.db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        before = held_back_to()
        q.push(queue="other")
        with bystander.transaction(), rival.db.transaction():
            bystander.execute("SELECT pg_current_xact_id()")
            rival.take()
            reader.db.execute("SET LOCAL auto_explain.log_min_duration = 0")
            reader.take()
            assert held_back_to() == before


def test_a_deferred_trigger_may_wait_and_push_during_the_commit(q):
    q.run(
        """CREATE TABLE orders (n int);
           CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN
               PERFORM public.queue_claim('w', wait => '20 ms');
               PERFORM public.queue_push(to_jsonb(new.n), group_key => 'g');
               RETURN NULL;
           END $$;
           CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION at_commit()"""
    )
    with q.db.transaction():
        q.run("INSERT INTO orders VALUES (7)")
    assert q.take().payload == 7
    q.run("DROP TABLE orders; DROP FUNCTION at_commit")
