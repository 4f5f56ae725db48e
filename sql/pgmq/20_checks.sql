-- Rights and names.

CREATE FUNCTION pgmq._rights(queue text) RETURNS text[]
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'queue_rights';

-- True, or an error.
CREATE FUNCTION pgmq._require(wanted text, queue text) RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF wanted = ANY (pgmq._rights(queue)) THEN
        RETURN true;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format('permission denied for queue "%s"', queue),
        DETAIL = format('It takes the right %L.', wanted),
        HINT = 'A superuser can give rights with queue_grant() or queue_grant_on().';
END
$$;

CREATE FUNCTION pgmq.format_table_name(queue_name text, prefix text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF queue_name ~ '[$;'']|--' THEN
        RAISE 'a queue''s name must not contain $, ;, '' or --';
    END IF;
    RETURN lower(prefix || '_' || queue_name);
END
$$;

CREATE FUNCTION pgmq.validate_queue_name(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF length(queue_name) > 47 THEN
        RAISE 'queue name is too long: it must not exceed 47 characters';
    END IF;
END
$$;

CREATE FUNCTION pgmq._exists(queue_name text) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT to_regclass('pgmq.' || quote_ident(pgmq.format_table_name(queue_name, 'q'))) IS NOT NULL
$$;

-- For the functions that go by the name as it was spelt when the queue was created.
CREATE FUNCTION pgmq._check_listed(queue_name text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pgmq.meta m WHERE m.queue_name = _check_listed.queue_name) THEN
        PERFORM pgmq._require('admin', lower(queue_name)) WHERE queue_name <> '' AND octet_length(queue_name) < 64;
        RAISE 'queue "%" does not exist', queue_name USING HINT = 'Make it with pgmq.create().';
    END IF;
END
$$;
