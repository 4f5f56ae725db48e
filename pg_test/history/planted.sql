-- Wrappers that hide the extension's functions and misbehave as the setting planted.bug says.
CREATE SCHEMA planted;

CREATE FUNCTION planted.bug(name text) RETURNS boolean
RETURN current_setting('planted.bug') = name;

CREATE FUNCTION planted.queue_push(
    payload jsonb, queue text, priority int, delay interval, max_attempts int, reply_to text,
    group_key text, depends_on bigint[], dedupe_key text, on_duplicate text
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    id bigint := public.queue_push(
        CASE WHEN planted.bug('change payloads') THEN '0' ELSE payload END,
        queue,
        priority,
        delay => CASE
            WHEN planted.bug('never due') THEN '1 day'
            WHEN NOT planted.bug('ignore delays') THEN delay
        END,
        max_attempts => max_attempts + planted.bug('allow one more attempt')::int,
        reply_to => CASE WHEN NOT planted.bug('forget replies') THEN reply_to END,
        group_key => CASE WHEN NOT planted.bug('forget groups') THEN group_key END,
        depends_on => CASE WHEN NOT planted.bug('forget dependencies') THEN depends_on END,
        dedupe_key => CASE
            WHEN planted.bug('mix up keys') THEN left(dedupe_key, 3)
            WHEN NOT planted.bug('forget keys') THEN dedupe_key
        END,
        on_duplicate => on_duplicate
    );
BEGIN
    IF planted.bug('lose jobs') AND id % 5 = 0 THEN
        PERFORM public.queue_delete(id);
    ELSIF planted.bug('push twice') THEN
        PERFORM public.queue_push(payload, queue);
    ELSIF planted.bug('raise errors') AND id % 5 = 0 THEN
        RAISE serialization_failure;
    END IF;
    RETURN id;
END
$$;

CREATE FUNCTION planted.queue_claim(
    worker text, n bigint, queue text, lease interval, wait interval, then_queues text[]
) RETURNS TABLE (
    id bigint, receipt text, payload jsonb, attempt int, max_attempts int, queue text,
    priority int, group_key text, pushed_at timestamptz, lease_until timestamptz
) LANGUAGE sql AS $$
    SELECT id, receipt, payload, attempt, max_attempts, claimed.queue,
           priority, group_key, pushed_at,
           lease_until + CASE WHEN planted.bug('end leases early') THEN interval '1 h' ELSE '0' END
    FROM public.queue_claim(
        worker, CASE WHEN planted.bug('hide ready jobs') AND n = 3 THEN 0 ELSE n END,
        $3, lease, wait, then_queues
    ) AS claimed
$$;

CREATE FUNCTION planted.queue_ack(receipt text, result jsonb) RETURNS boolean
RETURN CASE
    WHEN planted.bug('refuse live receipts') THEN false
    WHEN planted.bug('forget acks') THEN true
    ELSE public.queue_ack(receipt, result) OR planted.bug('accept stale receipts')
END;

CREATE FUNCTION planted.queue_pause(queue text) RETURNS void LANGUAGE sql AS $$
    SELECT public.queue_pause(queue) WHERE NOT planted.bug('ignore pauses')
$$;
