-- Creating, listing, measuring and dropping queues.

CREATE VIEW pgmq.meta WITH (security_barrier) AS
SELECT queue_name::varchar AS queue_name, is_partitioned, is_unlogged, created_at
FROM queue_ext_pgmq.queue WHERE pg_catalog.cardinality(pgmq._rights(queue)) > 0;
CREATE TRIGGER refuse_change INSTEAD OF INSERT OR UPDATE OR DELETE ON pgmq.meta
    FOR EACH ROW EXECUTE FUNCTION queue_ext_pgmq.refuse_change();

CREATE FUNCTION pgmq.list_queues() RETURNS SETOF pgmq.queue_record
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    AS 'SELECT * FROM pgmq.meta ORDER BY created_at, queue_name';

CREATE FUNCTION pgmq.acquire_queue_lock(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    AS $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('pgmq.queue_' || queue_name)); END $$;

-- For a new view or sequence: in place of whatever ALTER DEFAULT PRIVILEGES gave it.
CREATE FUNCTION queue_ext_pgmq.let_only_read(reader text, schema text, name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation regclass := format('%I.%I', schema, name);
    others text := string_agg(', ' || grantee::regrole, '') FROM pg_class, aclexplode(relacl)
                   WHERE oid = relation AND grantee NOT IN (0, relowner);
BEGIN
    EXECUTE format('REVOKE ALL ON %1$s FROM PUBLIC%2$s; GRANT SELECT ON %1$s TO %3$s', relation, others, reader);
END
$$;

-- The objects of a queue are no members of the extension, so that dumps have them. This makes those that
-- are missing, as all are on a subscriber.
CREATE FUNCTION queue_ext_pgmq.create_queue(queue_name text, queue text, is_partitioned boolean, is_unlogged boolean)
RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
AS $$
BEGIN
    PERFORM pgmq.format_table_name(queue_name, 'q'), pgmq.validate_queue_name(queue_name);
    IF queue = '' THEN
        RAISE feature_not_supported USING MESSAGE = 'a queue''s name must not be empty';
    ELSIF octet_length('notified_' || queue) > 63 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a queue''s name must not exceed 54 bytes';
    END IF;
    INSERT INTO queue_ext_pgmq.queue VALUES (queue_name, queue, is_partitioned, is_unlogged) ON CONFLICT DO NOTHING;
    EXECUTE format('CREATE SEQUENCE IF NOT EXISTS queue_ext_pgmq.%I', 'sent_' || queue);
    IF NOT pgmq._exists(queue) THEN
        EXECUTE format($sql$
            CREATE VIEW pgmq.%2$I WITH (security_barrier) AS
            SELECT msg_id, read_ct, enqueued_at, last_read_at, vt, message, headers
            FROM queue_ext_pgmq.message WHERE queue = %1$L AND pgmq._require('watch', %1$L);
            CREATE TRIGGER refuse_change INSTEAD OF INSERT OR UPDATE OR DELETE ON pgmq.%2$I
                FOR EACH ROW EXECUTE FUNCTION queue_ext_pgmq.refuse_change();

            CREATE VIEW pgmq.%3$I WITH (security_barrier) AS
            SELECT msg_id, read_ct, enqueued_at, last_read_at, archived_at, vt, message, headers
            FROM queue_ext_pgmq.archive WHERE queue = %1$L AND pgmq._require('watch', %1$L);
            CREATE TRIGGER refuse_change INSTEAD OF INSERT OR UPDATE ON pgmq.%3$I
                FOR EACH ROW EXECUTE FUNCTION queue_ext_pgmq.refuse_change()
        $sql$, queue, 'q_' || queue, 'a_' || queue);
        PERFORM queue_ext_pgmq.let_only_read('PUBLIC', 'pgmq', 'q_' || queue),
                queue_ext_pgmq.let_only_read('PUBLIC', 'pgmq', 'a_' || queue),
                queue_ext_pgmq.let_only_read('pg_database_owner', 'queue_ext_pgmq', 'sent_' || queue);
    END IF;
END
$$;

CREATE FUNCTION pgmq._create(queue_name text, is_partitioned boolean, is_unlogged boolean) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_create';

-- Clients create their queues each time they start. For one that exists, any right will do.
CREATE FUNCTION pgmq._ensure(queue_name text, is_partitioned boolean, is_unlogged boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pgmq.validate_queue_name(queue_name);
    IF NOT (pgmq._exists(queue_name) AND EXISTS (SELECT FROM pgmq.meta m WHERE m.queue_name = _ensure.queue_name)) THEN
        PERFORM pgmq._create(queue_name, is_partitioned, is_unlogged);
    END IF;
END
$$;

CREATE FUNCTION pgmq.create(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    AS 'BEGIN PERFORM pgmq._ensure(queue_name, false, false); END';
CREATE FUNCTION pgmq.create_non_partitioned(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    AS 'BEGIN PERFORM pgmq._ensure(queue_name, false, false); END';

CREATE FUNCTION pgmq.create_unlogged(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pgmq._ensure(queue_name, false, true);
    RAISE NOTICE 'queue "%" is an ordinary queue, and not unlogged', queue_name
        USING DETAIL = 'Its messages are durable and replicated.';
END
$$;

CREATE FUNCTION pgmq.create_partitioned(
    queue_name text, partition_interval text = '10000', retention_interval text = '100000', premake integer = 4
) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF premake < 1 THEN
        RAISE 'premake must be positive';
    END IF;
    PERFORM pgmq._ensure(queue_name, true, false);
    RAISE NOTICE 'queue "%" is an ordinary queue, and not partitioned', queue_name
        USING DETAIL = 'No retention removes its messages or those in its archive.';
END
$$;

CREATE FUNCTION pgmq.convert_archive_partitioned(
    table_name text, partition_interval text = '10000', retention_interval text = '100000',
    leading_partition integer = 10
) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE NOTICE 'pgmq.% stays as it is, and is not partitioned', pgmq.format_table_name(table_name, 'a')
        USING DETAIL = 'No retention removes its messages.', HINT = 'DELETE removes those that you no longer need.';
END
$$;

CREATE FUNCTION pgmq.create_fifo_index(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- No read would use one, so all that is left is the error for a queue that is not there.
    PERFORM format('pgmq.%I', pgmq.format_table_name(queue_name, 'q'))::regclass;
END
$$;

CREATE FUNCTION pgmq.create_fifo_indexes_all() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    AS 'BEGIN PERFORM pgmq.create_fifo_index(queue_name) FROM pgmq.meta; END';

CREATE FUNCTION pgmq.purge_queue(queue_name text) RETURNS bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_purge';

-- The views come first, so that a drop which waits for their readers holds up no sender.
CREATE FUNCTION queue_ext_pgmq.drop_objects(queue text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
AS $$
BEGIN
    EXECUTE format('DROP VIEW IF EXISTS pgmq.%I, pgmq.%I', 'q_' || queue, 'a_' || queue);
    EXECUTE format('DROP SEQUENCE IF EXISTS queue_ext_pgmq.%I, queue_ext_pgmq.%I', 'sent_' || queue, 'notified_' || queue);
END
$$;

CREATE FUNCTION pgmq._drop(queue_name text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_drop';

CREATE FUNCTION pgmq.drop_queue(queue_name text) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF pgmq._exists(queue_name) AND pgmq._drop(queue_name) THEN
        RETURN true;
    END IF;
    RAISE NOTICE 'there is no queue "%" to drop', queue_name;
    RETURN false;
END
$$;

CREATE FUNCTION pgmq.drop_queue(queue_name text, partitioned boolean) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE WARNING 'the argument partitioned of drop_queue() is deprecated, and has no effect';
    PERFORM pgmq.drop_queue(queue_name);
    RETURN true;
END
$$;

CREATE FUNCTION pgmq.detach_archive(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pgmq.format_table_name(queue_name, 'a');
    RAISE WARNING 'detach_archive() is deprecated, and has no effect';
END
$$;

CREATE FUNCTION pgmq._counts(queue_name text)
RETURNS TABLE (length bigint, visible bigint, total bigint, newest_age integer, oldest_age integer)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_counts';

CREATE FUNCTION pgmq.metrics(queue_name text) RETURNS pgmq.metrics_result
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT queue_name, length, newest_age, oldest_age, total, now(), visible, NULL::bigint FROM pgmq._counts(queue_name)
$$;

CREATE FUNCTION pgmq.metrics_all() RETURNS SETOF pgmq.metrics_result
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
    AS 'SELECT m.* FROM pgmq.list_queues() q, pgmq.metrics(q.queue_name) m';
