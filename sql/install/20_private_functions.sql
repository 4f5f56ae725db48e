-- Functions that the library and the views use. They are no part of the API.

-- The wall clock, declared stable so that the planner can see through the views that read it.
CREATE FUNCTION queue_ext.clock() RETURNS timestamptz
    LANGUAGE internal STABLE PARALLEL SAFE AS 'clock_timestamp';

-- Appends to a job's errors, and keeps the last ten.
CREATE FUNCTION queue_ext.add_error(
    errors jsonb, attempt integer, worker text, at timestamptz, error text
) RETURNS jsonb
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN CASE WHEN jsonb_array_length(errors) >= 10 THEN errors - 0 ELSE coalesce(errors, '[]') END
        || jsonb_build_object('attempt', attempt, 'worker', worker, 'at', at, 'error', error);
END
$$;

CREATE FUNCTION queue_ext.holds_key(id bigint, queue text, key text) RETURNS boolean
    LANGUAGE sql STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
    SELECT d.job = id FROM queue_ext.dedupe d WHERE d.queue = holds_key.queue AND d.key = holds_key.key
$$;

-- Whether the rate limit of a group, or of the queue if the key is empty, has no token at present.
CREATE FUNCTION queue_ext.lacks_token(queue text, group_key text, rate_limit integer, period interval)
RETURNS boolean LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN 1 > rate_limit - least(r.spent, rate_limit)
               + rate_limit * extract(epoch FROM clock_timestamp() - r.at) / extract(epoch FROM period)
    FROM queue_ext.rate r WHERE r.queue = lacks_token.queue AND r.group_key = lacks_token.group_key
    ORDER BY r.seq DESC LIMIT 1;
END
$$;

-- Why a group hands out nothing at present, if that is 'paused' or 'rate'.
CREATE FUNCTION queue_ext.held_group(queue text, group_key text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN CASE
        WHEN coalesce(own.paused, others.paused) THEN 'paused'
        WHEN queue_ext.lacks_token($1, $2, coalesce(own.rate_limit, others.rate_limit),
                                   coalesce(own.rate_period, others.rate_period, '1 second')) THEN 'rate'
        END
    FROM (SELECT * FROM queue_ext.group_setting s WHERE s.queue = $1 AND s.group_key = $2) own
    FULL JOIN (SELECT * FROM queue_ext.group_setting s WHERE s.queue = $1 AND s.group_key = '') others ON true;
END
$$;

-- For each queue that hands out nothing at present, why: 'paused', 'concurrency' or 'rate'.
CREATE FUNCTION queue_ext.held_queues() RETURNS jsonb
    LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present timestamptz := clock_timestamp();
BEGIN
    RETURN jsonb_object_agg(s.queue, CASE
        WHEN s.paused THEN 'paused'
        WHEN s.concurrency IS NOT NULL AND s.concurrency <= CASE
            -- Without this marker, a job may be running that has no slot.
            WHEN EXISTS (SELECT FROM queue_ext.slot WHERE queue = s.queue AND seq = s.first_slot) THEN (
                SELECT count(*) FROM queue_ext.job
                WHERE id = ANY (ARRAY(SELECT job FROM queue_ext.slot WHERE queue = s.queue))
                  AND lease_until > present)
            ELSE (
                SELECT count(*) FROM queue_ext.job
                WHERE hashtextextended(queue, 0) = hashtextextended(s.queue, 0) AND queue = s.queue
                  AND shelf IN ('q', 'r', 's') AND lease_until > present)
            END THEN 'concurrency'
        WHEN queue_ext.lacks_token(s.queue, '', s.rate_limit, s.rate_period) THEN 'rate'
        END)
    FROM queue_ext.setting s WHERE s.paused OR s.concurrency IS NOT NULL OR s.rate_limit IS NOT NULL;
END
$$;

-- The queues that the reader may see in the view of this name, as patterns for LIKE, or NULL for all.
-- The planner makes a constant of it: see src/pg/view_filter.rs.
CREATE FUNCTION queue_ext.watched_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'queue_ext_watched_support';
CREATE FUNCTION queue_ext.watched(view text) RETURNS text[]
    LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT queue_ext.watched_support
    AS 'MODULE_PATHNAME', 'queue_ext_watched';
CREATE FUNCTION queue_ext.may_watch(view text, queue text) RETURNS boolean
    LANGUAGE sql STABLE PARALLEL RESTRICTED
    RETURN queue_ext.watched(view) IS NULL OR queue LIKE ANY (queue_ext.watched(view));

-- AND, but unless the first is simply true, no condition of the reader's own sees a job that fails it.
CREATE FUNCTION queue_ext.before_all_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'queue_ext_before_all_support';
CREATE FUNCTION queue_ext.before_all(boolean, boolean) RETURNS boolean
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE SUPPORT queue_ext.before_all_support
    AS 'booland_statefunc';

CREATE FUNCTION queue_ext.counters() RETURNS TABLE (
    queue text, pushed bigint, claimed bigint, done bigint, retried bigint, dead bigint,
    since timestamptz
) LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_counters';

-- The rows of queue_summary for these queues, or with NULL for all. In place of a NULL, the planner passes
-- the names that the view's reader asks for: see src/pg/asked_for.rs.
CREATE FUNCTION queue_ext.summary_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'queue_ext_summary_support';
CREATE FUNCTION queue_ext.summary(queues text[]) RETURNS TABLE (
    queue text, scheduled bigint, blocked bigint, ready bigint, running bigint, done bigint, dead bigint,
    cancelled bigint, oldest_ready_age interval, paused boolean, exact boolean
) LANGUAGE c STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SUPPORT queue_ext.summary_support
    AS 'MODULE_PATHNAME', 'queue_ext_summary';

-- The ids of the jobs that have a lease, and perhaps some more.
CREATE FUNCTION queue_ext.leased_jobs() RETURNS bigint[]
    LANGUAGE c STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    AS 'MODULE_PATHNAME', 'queue_ext_leased_jobs';

-- Given the hash of a job's queue and the lowest bigint, this is always true. It lets a query's own
-- `queue = ...` use the index job_lane: see src/pg/hashed_index.rs.
CREATE FUNCTION queue_ext.by_queue_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'queue_ext_by_queue_support';
CREATE FUNCTION queue_ext.by_queue(hash bigint, lowest bigint) RETURNS boolean
    LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE SUPPORT queue_ext.by_queue_support AS 'int8ge';

-- The planner support function of every function that changes something. It has a query refused if
-- such a call could run for rows that the query discards: see src/api/changing_calls/.
CREATE FUNCTION queue_ext.changing_call(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'queue_ext_changing_call';

-- Just before a commit, groups and dependencies are settled with the rights of this function's owner.
CREATE FUNCTION queue_ext.settle() RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    AS 'MODULE_PATHNAME', 'queue_ext_settle';

-- Makes every connection drop its cached settings, however a row came to change.
CREATE FUNCTION queue_ext.setting_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_setting_changed';
CREATE TRIGGER setting_changed AFTER INSERT OR UPDATE OR DELETE ON queue_ext.setting
    FOR EACH ROW EXECUTE FUNCTION queue_ext.setting_changed();
ALTER TABLE queue_ext.setting ENABLE ALWAYS TRIGGER setting_changed;
CREATE TRIGGER settings_changed AFTER UPDATE OR TRUNCATE ON queue_ext.setting
    FOR EACH STATEMENT EXECUTE FUNCTION queue_ext.setting_changed();
ALTER TABLE queue_ext.setting ENABLE ALWAYS TRIGGER settings_changed;

-- Notes that rows are arriving from outside. Every dumped table that chores read needs the first trigger.
CREATE FUNCTION queue_ext.rows_arrive() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_rows_arrive';
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.job EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.job ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.setting EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.setting ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.dedupe EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.dedupe ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.edge EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.edge ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.leftover EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.leftover ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.rate EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.rate ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.resize EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.resize ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.schedule EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.schedule ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.checkpoint EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.checkpoint ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.spared EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.spared ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.subscription EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.subscription ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER rows_arrive BEFORE INSERT ON queue_ext.group_setting EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.group_setting ENABLE ALWAYS TRIGGER rows_arrive;
CREATE TRIGGER job_replicated AFTER INSERT ON queue_ext.job
    FOR EACH ROW EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.job ENABLE REPLICA TRIGGER job_replicated;

-- Asks for a visit of the background worker when this transaction commits.
CREATE FUNCTION queue_ext.call_worker() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_call_worker';
SELECT queue_ext.call_worker();
