-- Topics. These are not queue_ext's own, whose patterns mean something else: here `*` is one or more
-- characters other than a dot, and `#` is any text.

CREATE FUNCTION pgmq.validate_routing_key(routing_key text) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF length(routing_key) <= 255 AND routing_key ~ '^[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*$' THEN
        RETURN true;
    END IF;
    RAISE 'invalid routing_key %', quote_nullable(left(routing_key, 300)) USING HINT =
        'A routing key has up to 255 characters: words of ASCII letters, digits, - and _, joined by single dots.';
END
$$;

CREATE FUNCTION pgmq.validate_topic_pattern(pattern text) RETURNS boolean
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF length(pattern) <= 255 AND pattern ~ '^[A-Za-z0-9_*#-]+([.][A-Za-z0-9_*#-]+)*$' AND pattern !~ '[*#]{2}' THEN
        RETURN true;
    END IF;
    RAISE 'invalid pattern %', quote_nullable(left(pattern, 300)) USING HINT =
        'A pattern is as a routing key, and may have the wildcards * and #, but not two in a row.';
END
$$;
ALTER TABLE queue_ext_pgmq.binding ADD CHECK (pgmq.validate_topic_pattern(pattern));

CREATE VIEW queue_ext_pgmq.route AS
SELECT b.pattern, b.queue_name, b.bound_at, q.queue,
       pg_catalog.format('^%s$', pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(
           b.pattern, '.', E'\\.'), '*', '[^.]+'), '#', '.*')) AS compiled_regex
FROM queue_ext_pgmq.binding b JOIN queue_ext_pgmq.queue q ON q.queue_name = b.queue_name;

CREATE VIEW pgmq._bindings WITH (security_barrier) AS
SELECT pattern, queue_name, bound_at, compiled_regex FROM queue_ext_pgmq.route
WHERE pg_catalog.cardinality(pgmq._rights(queue)) > 0;

CREATE FUNCTION pgmq.list_topic_bindings()
RETURNS TABLE (pattern text, queue_name text, bound_at timestamptz, compiled_regex text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    AS 'SELECT * FROM pgmq._bindings b ORDER BY b.bound_at DESC, b.pattern, b.queue_name';
CREATE FUNCTION pgmq.list_topic_bindings(queue_name text)
RETURNS TABLE (pattern text, queue_name text, bound_at timestamptz, compiled_regex text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
    AS 'SELECT * FROM pgmq._bindings b WHERE b.queue_name = $1 ORDER BY b.bound_at DESC, b.pattern';

CREATE FUNCTION pgmq.test_routing(routing_key text) RETURNS TABLE (pattern text, queue_name text, compiled_regex text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pgmq.validate_routing_key(routing_key);
    SELECT b.pattern, b.queue_name, b.compiled_regex FROM pgmq._bindings b
    WHERE routing_key ~ b.compiled_regex ORDER BY b.pattern, b.queue_name
$$;

CREATE FUNCTION pgmq._bind(queue_name text, pattern text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_bind';

-- For a binding that exists, any right on its queue will do.
CREATE FUNCTION pgmq.bind_topic(pattern text, queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pgmq.validate_topic_pattern(pattern), pgmq._check_listed(queue_name);
    IF NOT EXISTS (SELECT FROM pgmq._bindings b WHERE b.pattern = $1 AND b.queue_name = $2) THEN
        PERFORM pgmq._bind(queue_name, pattern);
    END IF;
END
$$;

CREATE FUNCTION pgmq._unbind(queue_name text, pattern text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_pgmq_unbind';

CREATE FUNCTION pgmq.unbind_topic(pattern text, queue_name text) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF pattern <> '' AND queue_name <> '' THEN
        RETURN pgmq._unbind(queue_name, pattern);
    END IF;
    RAISE 'pattern and queue_name must be neither NULL nor empty';
END
$$;

CREATE FUNCTION pgmq.send_topic(routing_key text, msg jsonb) RETURNS integer
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_topic';
CREATE FUNCTION pgmq.send_topic(routing_key text, msg jsonb, delay integer) RETURNS integer
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_topic';
CREATE FUNCTION pgmq.send_topic(routing_key text, msg jsonb, headers jsonb, delay integer) RETURNS integer
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_topic';

CREATE FUNCTION pgmq.send_batch_topic(routing_key text, msgs jsonb[]) RETURNS TABLE (queue_name text, msg_id bigint)
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_batch_topic';
CREATE FUNCTION pgmq.send_batch_topic(routing_key text, msgs jsonb[], headers jsonb[])
RETURNS TABLE (queue_name text, msg_id bigint)
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_batch_topic';
CREATE FUNCTION pgmq.send_batch_topic(routing_key text, msgs jsonb[], delay integer)
RETURNS TABLE (queue_name text, msg_id bigint)
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_batch_topic';
CREATE FUNCTION pgmq.send_batch_topic(routing_key text, msgs jsonb[], delay timestamptz)
RETURNS TABLE (queue_name text, msg_id bigint)
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_batch_topic';
CREATE FUNCTION pgmq.send_batch_topic(routing_key text, msgs jsonb[], headers jsonb[], delay integer)
RETURNS TABLE (queue_name text, msg_id bigint)
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_batch_topic';
CREATE FUNCTION pgmq.send_batch_topic(routing_key text, msgs jsonb[], headers jsonb[], delay timestamptz)
RETURNS TABLE (queue_name text, msg_id bigint)
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send_batch_topic';
