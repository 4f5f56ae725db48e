-- Notifications of sent messages.
--
-- They are on while the queue has a sequence notified_<name>, which holds the time of the last one, in
-- microseconds. A row for that would make senders wait for each other, and leave a dead version each time.

CREATE FUNCTION queue_ext_pgmq.announce(queue text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last regclass := format('queue_ext_pgmq.%I', 'notified_' || queue);
    present bigint := extract(epoch FROM clock_timestamp()) * 1000000;
BEGIN
    PERFORM setval(last, present), pg_notify('pgmq.q_' || queue || '.INSERT', NULL)
    FROM queue_ext_pgmq.throttle
    WHERE queue_name = queue COLLATE "default"
      AND abs(present - coalesce(pg_sequence_last_value(last), 0)) / 1000 >= throttle_interval_ms;
END
$$;

CREATE FUNCTION queue_ext_pgmq.last_notified_at(queue text) RETURNS timestamptz
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    SELECT to_timestamp(coalesce(pg_sequence_last_value(to_regclass(format('queue_ext_pgmq.%I', 'notified_' || queue))), 0) / 1e6)
$$;

-- Turns them on or off, unless `is_on` is NULL, and starts the throttle afresh.
CREATE FUNCTION queue_ext_pgmq.switch_notifications(queue text, is_on boolean) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last text := format('queue_ext_pgmq.%I', 'notified_' || queue);
BEGIN
    IF is_on <> (to_regclass(last) IS NOT NULL) THEN
        -- This changes nothing, but waits for the open senders and holds back others.
        EXECUTE format('ALTER SEQUENCE queue_ext_pgmq.%I OWNED BY NONE', 'sent_' || queue);
        IF is_on THEN
            EXECUTE format('CREATE SEQUENCE %s MINVALUE 0', last);
            PERFORM queue_ext_pgmq.let_only_read('pg_database_owner', 'queue_ext_pgmq', 'notified_' || queue);
        ELSE
            EXECUTE format('DROP SEQUENCE %s', last);
        END IF;
    END IF;
    PERFORM setval(to_regclass(last), 0);
END
$$;

CREATE FUNCTION pgmq._set_notifications(queue_name text, is_on boolean, millis integer) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_set_notifications';

CREATE FUNCTION pgmq._check_throttle(millis integer) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF millis < 0 THEN
        RAISE 'throttle_interval_ms must not be negative';
    ELSIF millis IS NULL THEN
        RAISE not_null_violation USING MESSAGE = 'throttle_interval_ms must not be NULL';
    END IF;
END
$$;

CREATE VIEW pgmq.notify_insert_throttle WITH (security_barrier) AS
SELECT t.queue_name::varchar AS queue_name, t.throttle_interval_ms, queue_ext_pgmq.last_notified_at(q.queue) AS last_notified_at
FROM queue_ext_pgmq.throttle t JOIN queue_ext_pgmq.queue q ON q.queue_name = t.queue_name
WHERE pg_catalog.cardinality(pgmq._rights(q.queue)) > 0;
CREATE TRIGGER refuse_change INSTEAD OF INSERT OR UPDATE OR DELETE ON pgmq.notify_insert_throttle
    FOR EACH ROW EXECUTE FUNCTION queue_ext_pgmq.refuse_change();

CREATE FUNCTION pgmq.list_notify_insert_throttles()
RETURNS TABLE (queue_name text, throttle_interval_ms integer, last_notified_at timestamptz)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    AS 'SELECT * FROM pgmq.notify_insert_throttle t ORDER BY t.queue_name';

-- If they are on with this interval already, any right on the queue will do.
CREATE FUNCTION pgmq.enable_notify_insert(queue_name text, throttle_interval_ms integer = 250) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT pgmq._exists(queue_name) THEN
        RAISE 'queue "%" does not exist', queue_name USING HINT = 'Make it with pgmq.create().';
    END IF;
    PERFORM pgmq._check_throttle(throttle_interval_ms);
    IF 'admin' = ANY (pgmq._rights(lower(queue_name)))
        OR NOT EXISTS (SELECT FROM pgmq.notify_insert_throttle t WHERE t.queue_name = $1 AND t.throttle_interval_ms = $2)
    THEN
        PERFORM pgmq._set_notifications(queue_name, true, throttle_interval_ms);
    END IF;
END
$$;

CREATE FUNCTION pgmq.update_notify_insert(queue_name text, throttle_interval_ms integer) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pgmq._check_listed(queue_name);
    IF NOT EXISTS (SELECT FROM pgmq.notify_insert_throttle t WHERE t.queue_name = $1) THEN
        RAISE 'queue "%" has no notifications', queue_name USING HINT = 'Turn them on with pgmq.enable_notify_insert().';
    END IF;
    PERFORM pgmq._check_throttle(throttle_interval_ms), pgmq._set_notifications(queue_name, NULL, throttle_interval_ms);
END
$$;

CREATE FUNCTION pgmq.disable_notify_insert(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    AS $$ BEGIN PERFORM pgmq.format_table_name(queue_name, 'q'), pgmq._set_notifications(queue_name, false, NULL); END $$;
