-- The move from real pgmq, whose schema has been renamed: docs/migrating.md has the whole transaction.

CREATE FUNCTION queue_ext_pgmq.adopt(
    queue text, read_ct integer, enqueued_at timestamptz, last_read_at timestamptz, vt timestamptz, message jsonb,
    headers jsonb
) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_adopt';

CREATE FUNCTION queue_ext_pgmq.skip_ids(used bigint) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_skip_ids';

-- Whoever owns it could have put a view or a type of their own there, whose code would run as the superuser.
CREATE FUNCTION queue_ext_pgmq.lock_plain_table(schema name, name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old text := format('%I.%I', schema, name);
BEGIN
    EXECUTE 'LOCK ' || old;
    IF EXISTS (SELECT FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
               WHERE c.oid = old::regclass AND (relkind NOT IN ('r', 'p') OR typnamespace <> 'pg_catalog'::regnamespace))
    THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table as pgmq makes it', old);
    END IF;
END
$$;

-- One queue's messages and archive. Returns how many messages those are.
CREATE FUNCTION queue_ext_pgmq.take_over_queue(old_schema name, queue text) RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    messages text := format('%I.%I', old_schema, 'q_' || queue);
    archive text := format('%I.%I', old_schema, 'a_' || queue);
    partman regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'pg_partman');
    old record;
    moved bigint := 0;
BEGIN
    -- A client could name one of them by an old id.
    IF EXISTS (SELECT FROM queue_ext_pgmq.message m WHERE m.queue = take_over_queue.queue) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue_ext has jobs in a queue "%s" already', queue),
            HINT = 'Let them finish first.';
    END IF;
    FOR old IN EXECUTE format('SELECT * FROM %s ORDER BY msg_id', messages) LOOP
        PERFORM queue_ext_pgmq.adopt(queue, old.read_ct, old.enqueued_at, old.last_read_at,
                                     coalesce(nullif(old.vt, '-infinity'), old.enqueued_at), old.message, old.headers);
        moved := moved + 1;
    END LOOP;
    EXECUTE format('INSERT INTO queue_ext_pgmq.archive (queue, %2$s) SELECT $1, %2$s FROM %1$s', archive,
                   'msg_id, read_ct, enqueued_at, last_read_at, archived_at, vt, message, headers') USING queue;
    PERFORM setval(format('queue_ext_pgmq.%I', 'sent_' || queue),
                   pg_sequence_last_value(pg_get_serial_sequence(messages, 'msg_id')));

    EXECUTE format('DROP TABLE %s, %s', messages, archive);
    IF partman IS NOT NULL THEN
        EXECUTE format('DELETE FROM %s.part_config WHERE parent_table = ANY ($1)', partman)
            USING ARRAY['pgmq.q_' || queue, 'pgmq.a_' || queue];
    END IF;
    RETURN moved;
END
$$;

CREATE FUNCTION queue_ext_pgmq.take_over(old_schema name) RETURNS TABLE (queue text, messages bigint)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    queues text[];
    old record;
    used bigint;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the move needs the isolation level READ COMMITTED',
            DETAIL = 'At a stricter level it would miss the messages that were sent since the transaction began.';
    ELSIF old_schema = 'pgmq' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'old_schema must be the new name of pgmq''s schema';
    END IF;

    -- In the order in which pgmq's own calls take them.
    PERFORM pgmq.acquire_queue_lock(substr(relname, 3)) FROM pg_class
    WHERE relnamespace = quote_ident(old_schema)::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
      AND starts_with(relname, 'q_');
    PERFORM queue_ext_pgmq.lock_plain_table(old_schema, 'meta'), queue_ext_pgmq.lock_plain_table(old_schema, 'topic_bindings');
    -- pgmq goes on listing a queue that was dropped under another spelling.
    EXECUTE format($sql$
        SELECT coalesce(array_agg(DISTINCT lower(queue_name)), '{}') FROM %I.meta
        WHERE to_regclass(format('%%I.%%I', $1, 'q_' || lower(queue_name))) IS NOT NULL
    $sql$, old_schema) INTO queues USING old_schema;
    FOREACH queue IN ARRAY queues LOOP
        PERFORM queue_ext_pgmq.lock_plain_table(old_schema, prefix || queue) FROM unnest('{q_,a_}'::text[]) prefix;
        EXECUTE format($sql$
            SELECT greatest(0, pg_sequence_last_value(pg_get_serial_sequence($1, 'msg_id')),
                            (SELECT max(msg_id) FROM %1$I.%2$I), (SELECT max(msg_id) FROM %1$I.%3$I))
        $sql$, old_schema, 'q_' || queue, 'a_' || queue) INTO used USING format('%I.%I', old_schema, 'q_' || queue);
        PERFORM queue_ext_pgmq.skip_ids(used);
    END LOOP;
    PERFORM queue_ext_pgmq.lock_plain_table(old_schema, 'notify_insert_throttle');

    FOR old IN EXECUTE format('SELECT * FROM %I.meta WHERE lower(queue_name) = ANY ($1)', old_schema) USING queues LOOP
        PERFORM pgmq._create(old.queue_name, old.is_partitioned, old.is_unlogged);
        UPDATE queue_ext_pgmq.queue SET created_at = old.created_at WHERE queue_name = old.queue_name;
        EXECUTE format($sql$
            INSERT INTO queue_ext_pgmq.binding SELECT pattern, queue_name, bound_at FROM %1$I.topic_bindings WHERE queue_name = $1;
            SELECT pgmq._set_notifications(queue_name, true, throttle_interval_ms)
            FROM %1$I.notify_insert_throttle WHERE queue_name = $1
        $sql$, old_schema) USING old.queue_name::text;
    END LOOP;
    FOREACH queue IN ARRAY queues LOOP
        messages := queue_ext_pgmq.take_over_queue(old_schema, queue);
        RETURN NEXT;
    END LOOP;
END
$$;
