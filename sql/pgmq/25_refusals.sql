-- What pgmq has and this extension cannot offer. Each raises 0A000.

CREATE FUNCTION queue_ext_pgmq.refuse_change() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = format('%s is not supported on pgmq.%I', TG_OP, TG_TABLE_NAME),
        DETAIL = 'With queue_ext_pgmq that is a view.', HINT = 'Use the functions of the schema pgmq.';
END
$$;

CREATE FUNCTION pgmq.notify_queue_listeners() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = 'notify_queue_listeners() cannot serve as a trigger',
        HINT = 'Use pgmq.enable_notify_insert().';
END
$$;

-- A send_topic() of real pgmq that has waited for the move goes on to read this. If it showed only the reader's queues,
-- the others would silently miss the message.
CREATE FUNCTION queue_ext_pgmq.refuse_bindings()
RETURNS TABLE (pattern text, queue_name text, bound_at timestamptz, compiled_regex text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = 'pgmq.topic_bindings cannot be read',
        HINT = 'Use pgmq.list_topic_bindings().';
END
$$;
CREATE VIEW pgmq.topic_bindings AS SELECT * FROM queue_ext_pgmq.refuse_bindings();

DO $$
DECLARE
    declaration text;
BEGIN
    FOREACH declaration IN ARRAY ARRAY[
        '_belongs_to_pgmq(table_name text) RETURNS boolean',
        '_create_fifo_index_if_not_exists(queue_name text) RETURNS void',
        '_ensure_pg_partman_installed() RETURNS void',
        '_extension_exists(extension_name text) RETURNS boolean',
        '_get_partition_col(partition_interval text) RETURNS text',
        '_get_pg_partman_major_version() RETURNS integer',
        '_get_pg_partman_schema() RETURNS text',
        '_send_batch(queue_name text, msgs jsonb[], headers jsonb[], delay timestamptz) RETURNS SETOF bigint',
        '_validate_batch_params(msgs jsonb[], headers jsonb[]) RETURNS void'
    ] LOOP
        EXECUTE pg_catalog.format('CREATE FUNCTION pgmq.%s LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS %L',
            declaration, 'BEGIN RAISE feature_not_supported USING MESSAGE = ''the private functions of pgmq are not offered''; END');
    END LOOP;
END
$$;
