-- ALTER EXTENSION queue_ext UPDATE, from 0.1.0. "Releasing a version" in docs/contributing.md has
-- the rules for this script, and pg_test/upgrade checks them.

-- This runs with the extension's schema on the search path, where users' event triggers expect it,
-- and where anyone may have put a look-alike. So every function is qualified, and every operator is
-- given operands of exactly its types. pg_test/security/test_scripts.py checks that.

-- A server goes on with the library that it has loaded, and an older one would not keep the rules
-- of the new SQL.
DO $$
DECLARE
    library text;
BEGIN
    BEGIN
        CREATE FUNCTION queue_ext.library_version() RETURNS text
            LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_library_version';
        library := queue_ext.library_version();
        ALTER EXTENSION queue_ext DROP FUNCTION queue_ext.library_version();
        DROP FUNCTION queue_ext.library_version();
    EXCEPTION WHEN undefined_function THEN
        library := '0.1.0';
    END;
    IF pg_catalog.string_to_array(library, '.')::integer[] OPERATOR(pg_catalog.<) '{0,2,0}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = pg_catalog.format('queue_ext cannot be updated while its library is still %s', library),
            HINT = 'Restart the server, and then run ALTER EXTENSION queue_ext UPDATE again.';
    END IF;
END
$$;

ALTER TABLE queue_ext.job
    ADD due_since timestamptz,
    ADD indexed_worker text COLLATE "C",
    ADD awaiting text COLLATE "C",
    ADD started_at timestamptz,
    ADD timeout interval,
    ADD expires_at timestamptz,
    ADD indexed_expiry timestamptz,
    ADD headers jsonb,
    ADD last_worker text COLLATE "C",
    ADD revoked_token bigint,
    ADD has_checkpoints boolean,
    ADD is_tolerant boolean,
    RESET (vacuum_truncate, toast.vacuum_truncate);
ALTER TABLE queue_ext.edge ADD is_tolerant boolean NOT NULL DEFAULT false;
ALTER TABLE queue_ext.slot RESET (vacuum_truncate);
ALTER TABLE queue_ext.rate RESET (vacuum_truncate);
ALTER TABLE queue_ext.leftover ADD due_at timestamptz NOT NULL DEFAULT '-infinity';

DROP INDEX queue_ext.job_lane, queue_ext.job_timer, queue_ext.edge_needs, queue_ext.leftover_key;
CREATE INDEX job_lane ON queue_ext.job (
    pg_catalog.hashtextextended(queue, 0::bigint), priority, bucket, due_at, id
) WITH (deduplicate_items = off) WHERE shelf IN ('q', 'r', 's');
CREATE INDEX job_timer ON queue_ext.job (shelf, queue, due_at, id)
    WHERE shelf NOT IN ('q', 'p');
CREATE INDEX job_worker ON queue_ext.job (indexed_worker)
    WHERE indexed_worker IS NOT NULL;
CREATE INDEX job_expiry ON queue_ext.job (indexed_expiry, id)
    WHERE indexed_expiry IS NOT NULL;
CREATE INDEX edge_needs ON queue_ext.edge (needs, job);
CREATE INDEX leftover_due ON queue_ext.leftover (due_at);
CREATE INDEX leftover_dropped ON queue_ext.leftover (due_at) WHERE task = 'dropped';
CREATE INDEX leftover_signalled ON queue_ext.leftover (due_at) WHERE task = 'signalled';
CREATE INDEX leftover_queue ON queue_ext.leftover (queue, due_at) WHERE task = 'group';
CREATE INDEX leftover_key ON queue_ext.leftover (queue, key, due_at) WHERE task = 'group';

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

DELETE FROM queue_ext.setting WHERE queue = '';
CREATE VIEW queue_ext.setting_or_default AS
SELECT queue, xmin::text::bigint AS written_by, first_slot, paused, lease, max_attempts, backoff,
       max_backoff, buckets, keep_done, keep_results, keep_dead, dedupe_for, concurrency,
       worker_concurrency, group_concurrency, group_order, rate_limit, rate_period
FROM queue_ext.setting
WHERE queue <> ''
UNION ALL
-- Without the cast to text, a lookup by name reads the whole table.
SELECT ''::text COLLATE "C", 0::bigint, NULL, false, '5 minutes' AS lease, 20 AS max_attempts,
       '1 second' AS backoff, '1 hour' AS max_backoff, 1 AS buckets, '0' AS keep_done,
       '24 hours' AS keep_results, NULL AS keep_dead, '0' AS dedupe_for, NULL AS concurrency,
       NULL AS worker_concurrency, 1 AS group_concurrency, 'strict' AS group_order,
       NULL AS rate_limit, '1 second' AS rate_period;

CREATE TRIGGER settings_changed AFTER UPDATE OR TRUNCATE ON queue_ext.setting
    FOR EACH STATEMENT EXECUTE FUNCTION queue_ext.setting_changed();
ALTER TABLE queue_ext.setting ENABLE ALWAYS TRIGGER settings_changed;

CREATE TABLE queue_ext.arrival (source text NOT NULL);
ALTER TABLE queue_ext.arrival REPLICA IDENTITY FULL;

CREATE TABLE queue_ext.issued (last_id bigint NOT NULL);
ALTER TABLE queue_ext.issued REPLICA IDENTITY FULL;

-- A job's checkpoints, and beside them a row for each name that it has awaited: src/flow/signals.rs.
-- The primary key lets just one of a signal and a deadline set a name, and keeps both from waiting
-- for an await.
CREATE TABLE queue_ext.checkpoint (
    job      bigint  NOT NULL,
    deadline timestamptz,       -- of an await; infinity if it has none
    size     integer NOT NULL,  -- of the value, in bytes
    is_await boolean NOT NULL,
    name     text    NOT NULL COLLATE "C",
    set_by   text,              -- of a checkpoint: 'worker', 'signal' or 'deadline'
    value    jsonb,             -- NULL if it was set by the deadline
    PRIMARY KEY (job, name, is_await)
);

DO $$
BEGIN
    ALTER TABLE queue_ext.checkpoint ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- a server built without lz4 keeps its default
END
$$;

-- Retention keeps job `needs` for the tolerant job `job`, which is unfinished.
CREATE TABLE queue_ext.spared (
    needs bigint NOT NULL,
    job   bigint NOT NULL,
    PRIMARY KEY (needs, job)
);
CREATE INDEX spared_job ON queue_ext.spared (job);

CREATE TABLE queue_ext.subscription (
    pattern text NOT NULL COLLATE "C",
    queue   text NOT NULL COLLATE "C",
    PRIMARY KEY (pattern, queue)
);

SELECT pg_catalog.pg_extension_config_dump('queue_ext.checkpoint', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.spared', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.subscription', '');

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
        WHEN s.rate_limit IS NOT NULL AND 1 > (
            SELECT s.rate_limit - least(spent, s.rate_limit)
                   + s.rate_limit * extract(epoch FROM present - at) / extract(epoch FROM s.rate_period)
            FROM queue_ext.rate WHERE queue = s.queue ORDER BY seq DESC LIMIT 1) THEN 'rate'
        END)
    FROM queue_ext.setting s WHERE s.paused OR s.concurrency IS NOT NULL OR s.rate_limit IS NOT NULL;
END
$$;

-- A view that is newer than 0.1.0 is open to PUBLIC, and has this refuse whoever may not read an older one.
CREATE FUNCTION queue_ext.follows(older regclass, newer name) RETURNS boolean
    LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT has_table_privilege(older, 'SELECT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for view %s', newer),
            DETAIL = format('It takes the right to read %s.', older),
            HINT = 'A superuser can give rights with queue_grant().';
    END IF;
    RETURN true;
END
$$;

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
CREATE TRIGGER job_replicated AFTER INSERT ON queue_ext.job
    FOR EACH ROW EXECUTE FUNCTION queue_ext.rows_arrive();
ALTER TABLE queue_ext.job ENABLE REPLICA TRIGGER job_replicated;

CREATE OR REPLACE VIEW queue_ext.job_state AS
SELECT j.id, j.due_at, j.run_at, j.pushed_at, j.priority, j.bucket, j.shelf, j.queue, j.attempt,
       j.lease_until, j.token, j.worker, j.max_attempts, j.turn, j.group_key, j.dedupe_key,
       j.reply_to, j.parent_id, j.depends_on, j.result, j.errors, j.payload, j.attempts_allowed,
       CASE
           WHEN j.lease_until IS NOT NULL THEN
               CASE WHEN j.lease_until > (SELECT queue_ext.clock()) THEN 'running'
                    WHEN j.attempt >= j.attempts_allowed THEN 'running'
                    WHEN j.lease_until >= j.started_at + j.timeout THEN 'running'
                    ELSE 'ready'
               END
           WHEN j.shelf = 'q' OR j.shelf = 'r' THEN
               CASE WHEN j.due_at <= (SELECT queue_ext.clock()) THEN 'ready'
                    WHEN j.awaiting IS NULL THEN 'scheduled'
                    ELSE 'blocked'
               END
           WHEN j.shelf = 's' AND j.due_at > (SELECT queue_ext.clock()) AND j.awaiting IS NULL THEN 'scheduled'
           WHEN j.shelf IN ('s', 'p', 'b') THEN 'blocked'
           WHEN j.shelf = 'x' THEN 'dead'
           WHEN j.shelf = 'c' THEN 'cancelled'
           ELSE 'done'
       END AS state,
       j.due_since, j.headers, j.timeout, j.expires_at, j.started_at, j.last_worker,
       CASE WHEN j.run_at > (SELECT queue_ext.clock()) THEN j.awaiting END AS awaiting
FROM (
    SELECT *,
           coalesce(
               max_attempts,
               ((SELECT pg_catalog.jsonb_object_agg(s.queue, s.max_attempts) FROM queue_ext.setting s) -> queue)::integer,
               (SELECT s.max_attempts FROM queue_ext.setting_or_default s WHERE s.queue = '')
           ) AS attempts_allowed
    FROM queue_ext.job
) j;

CREATE OR REPLACE VIEW @extschema@.queue_jobs AS
SELECT j.id,
       j.queue,
       j.state,
       j.priority::integer AS priority,
       j.payload,
       j.attempt,
       j.attempts_allowed AS max_attempts,
       nullif(j.run_at, 'infinity'::timestamptz) AS run_at,
       j.pushed_at,
       CASE WHEN j.state = 'running' THEN j.worker END AS worker,
       CASE WHEN j.state = 'running' THEN j.lease_until END AS lease_until,
       CASE WHEN j.shelf NOT IN ('q', 'r', 's', 'p', 'b') THEN j.due_at END AS finished_at,
       j.result,
       j.errors_now -> -1 ->> 'error'::text AS error,
       j.errors_now AS errors,
       j.bucket::integer AS bucket,
       j.reply_to,
       j.parent_id,
       CASE WHEN queue_ext.holds_key(j.id, j.queue, j.dedupe_key) THEN j.dedupe_key END AS dedupe_key,
       j.group_key,
       j.depends_on,
       j.headers,
       j.timeout,
       j.expires_at,
       j.started_at,
       coalesce(j.worker, j.last_worker) AS last_worker,
       CASE WHEN j.awaiting IS NOT NULL THEN 'signal'
            WHEN j.shelf = 'b' THEN 'dependency'
            ELSE CASE j.state WHEN 'blocked' THEN 'group'
                              WHEN 'ready' THEN (SELECT queue_ext.held_queues()) ->> j.queue
                 END
       END AS waiting_for,
       j.awaiting,
       CASE WHEN j.awaiting IS NOT NULL THEN nullif(j.run_at, 'infinity'::timestamptz) END AS awaiting_until
FROM (
    SELECT *,
           CASE WHEN lease_until IS NOT NULL AND state = 'ready'
                THEN queue_ext.add_error(errors, attempt, worker, lease_until, 'lease expired')
                ELSE coalesce(errors, '[]')
           END AS errors_now
    FROM queue_ext.job_state
    -- Every job passes. This tells the planner that three indexes have all of a queue's jobs.
    WHERE shelf = 'q' AND queue_ext.by_queue(pg_catalog.hashtextextended(queue, 0::bigint), '-9223372036854775808')
       OR shelf IN ('r', 's', 'b', 'd', 'v', 'D', 'V', 'x', 'c')
       OR turn IS NOT NULL
) j;

CREATE OR REPLACE VIEW @extschema@.queue_stats AS
SELECT queue,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'scheduled'), 0)::bigint AS scheduled,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'blocked'), 0)::bigint AS blocked,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'ready'), 0)::bigint AS ready,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'running'), 0)::bigint AS running,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'done'), 0)::bigint AS done,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'dead'), 0)::bigint AS dead,
       coalesce(pg_catalog.sum(jobs) FILTER (WHERE state = 'cancelled'), 0)::bigint AS cancelled,
       queue_ext.clock() - pg_catalog.min(oldest) FILTER (
           WHERE (state = 'ready' OR state = 'blocked') AND oldest <= queue_ext.clock()
       ) AS oldest_ready_age,
       coalesce(pg_catalog.bool_or(paused), false) AS paused
FROM (
    -- Of the blocked jobs, those parked behind the head of their group count as waiting. The filter
    -- goes by the shelf, since one on `state` would work that out a second time for each row.
    SELECT queue, state, pg_catalog.count(*) AS jobs,
           pg_catalog.min(coalesce(due_since, run_at)) FILTER (WHERE shelf <> 's' AND shelf <> 'b') AS oldest
    FROM queue_ext.job_state GROUP BY queue, state
) counts
FULL JOIN (SELECT queue, paused FROM queue_ext.setting WHERE queue <> '') configured USING (queue)
GROUP BY queue;

CREATE OR REPLACE VIEW @extschema@.queue_workers AS
SELECT worker,
       queue,
       pg_catalog.count(*) AS running,
       pg_catalog.min(lease_until) AS next_lease_end
FROM queue_ext.job_state
WHERE id = ANY ((SELECT queue_ext.leased_jobs())::bigint[]) AND state = 'running'
GROUP BY 1, 2;

-- Each queue that has jobs, at least once. It skips through the three indexes from one to the next.
CREATE VIEW queue_ext.stored_queues AS
WITH RECURSIVE in_lanes (queue) AS (
    (SELECT queue FROM queue_ext.job WHERE shelf IN ('q', 'r', 's')
     ORDER BY pg_catalog.hashtextextended(queue, 0::bigint) LIMIT 1)
    UNION ALL
    SELECT next.queue FROM in_lanes last, LATERAL (
        SELECT j.queue FROM queue_ext.job j
        WHERE j.shelf IN ('q', 'r', 's')
          AND pg_catalog.hashtextextended(j.queue, 0::bigint) > pg_catalog.hashtextextended(last.queue, 0::bigint)
        ORDER BY pg_catalog.hashtextextended(j.queue, 0::bigint) LIMIT 1
    ) next
), on_shelves (shelf, queue) AS (
    SELECT pg_catalog.unnest('{b,d,v,D,V,x,c}'::"char"[]), ''::text COLLATE "C"
    UNION ALL
    SELECT last.shelf, next.queue FROM on_shelves last, LATERAL (
        SELECT j.queue FROM queue_ext.job j
        WHERE j.shelf NOT IN ('q', 'p') AND j.shelf = last.shelf AND j.queue > last.queue
        ORDER BY j.queue LIMIT 1
    ) next
), in_groups (queue) AS (
    SELECT ''::text COLLATE "C"
    UNION ALL
    SELECT next.queue FROM in_groups last, LATERAL (
        SELECT j.queue FROM queue_ext.job j WHERE j.turn IS NOT NULL AND j.queue > last.queue
        ORDER BY j.queue LIMIT 1
    ) next
)
SELECT queue FROM in_lanes
UNION ALL SELECT queue FROM on_shelves WHERE queue <> ''
UNION ALL SELECT queue FROM in_groups WHERE queue <> '';

CREATE OR REPLACE VIEW @extschema@.queue_settings AS
SELECT q.queue,
       s.lease, s.max_attempts, s.backoff, s.max_backoff, s.buckets, s.keep_done, s.keep_results,
       s.keep_dead, s.dedupe_for, s.concurrency, s.worker_concurrency, s.group_concurrency,
       s.group_order, s.rate_limit, s.rate_period, s.paused
FROM (
    SELECT queue FROM queue_ext.setting WHERE queue <> ''
    UNION
    SELECT queue FROM queue_ext.stored_queues
) q
CROSS JOIN LATERAL (
    SELECT * FROM queue_ext.setting_or_default WHERE queue IN (q.queue, '')
    ORDER BY queue DESC LIMIT 1
) s
OFFSET 0;

CREATE OR REPLACE VIEW queue_ext.privilege (rights, privilege, object) AS
SELECT r.rights, p.privilege, p.object
FROM (VALUES
    ('{watch,work,admin}'::text[], '{queue_jobs,queue_stats,queue_counters,queue_workers,
        queue_settings,queue_schedules,queue_health,clock,add_error,holds_key,counters}'::name[]),
    ('{watch,push,work,admin}', '{queue_depth,queue_result}'),
    ('{push,work,admin}', '{queue_push,queue_push_many}'),
    ('{work,admin}', '{queue_claim,queue_ack,queue_ack_many,queue_fail,queue_extend,queue_release,
        queue_expire_worker}'),
    ('{admin}', '{queue_configure,queue_pause,queue_resume,queue_retry,queue_cancel,queue_delete,
        queue_purge,queue_schedule,queue_unschedule,queue_maintain}')
) covers (rights, names)
CROSS JOIN pg_catalog.unnest(covers.rights) r (rights)
JOIN (
    SELECT tableoid, oid, proname, 'EXECUTE ON FUNCTION', oid::regprocedure::text
    FROM pg_proc
    UNION ALL
    SELECT tableoid, oid, relname, 'SELECT ON', oid::regclass::text
    FROM pg_class
) p (classid, objid, name, privilege, object) ON p.name = ANY (covers.names)
JOIN pg_depend d USING (classid, objid)
JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext' AND d.deptype = 'e';

-- Changing many jobs in one call.

CREATE FUNCTION @extschema@.queue_retry_many(ids bigint[], spread interval = NULL) RETURNS bigint
    LANGUAGE c COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_retry_many(bigint[], interval) IS
    'Retries jobs, due now or evenly over spread, and returns how many.';

CREATE FUNCTION @extschema@.queue_cancel_many(ids bigint[]) RETURNS bigint
    LANGUAGE c COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_cancel_many(bigint[]) IS
    'Cancels unfinished jobs and returns how many. The jobs that depend on them follow.';

CREATE FUNCTION @extschema@.queue_delete_many(ids bigint[]) RETURNS bigint
    LANGUAGE c COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_delete_many(bigint[]) IS
    'Removes jobs, whatever their state, and returns how many.';

-- The planner support function of every function that changes something. It has a query refused if
-- such a call could run for rows that the query discards: see src/api/changing_calls/.
CREATE FUNCTION queue_ext.changing_call(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'queue_ext_changing_call';

DO $$
DECLARE
    changing regprocedure;
BEGIN
    FOR changing IN
        SELECT p.oid::regprocedure FROM pg_catalog.pg_proc p
        JOIN pg_catalog.pg_depend d ON d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e'
        JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext'
        WHERE p.procost = 10000::real
    LOOP
        EXECUTE pg_catalog.format('ALTER FUNCTION %s SUPPORT queue_ext.changing_call', changing);
    END LOOP;
END
$$;

CREATE FUNCTION @extschema@.queue_next(
    worker text, n bigint = 1, queue text = 'default', ack text[] = NULL, lease interval = NULL,
    wait interval = NULL, then_queues text[] = NULL, if_stale text = 'ignore'
) RETURNS TABLE (
    id bigint, receipt text, payload jsonb, attempt integer, max_attempts integer, queue text,
    priority integer, group_key text, pushed_at timestamptz, lease_until timestamptz,
    headers jsonb, checkpoints jsonb
)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_next(text, bigint, text, text[], interval, interval, text[], text) IS
    'Acks the jobs that a worker has done and claims its next ones, in one call.';

CREATE FUNCTION @extschema@.queue_push_jobs(jobs jsonb) RETURNS TABLE (id bigint, added boolean)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_push_jobs(jsonb) IS
    'Adds jobs that each have options of their own, and returns a row for each, in order.';

CREATE FUNCTION @extschema@.queue_publish(
    topic text, payload jsonb, headers jsonb = NULL, options jsonb = NULL
) RETURNS TABLE (queue text, id bigint)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_publish(text, jsonb, jsonb, jsonb) IS
    'Adds a job to each queue that has subscribed to the topic.';

CREATE FUNCTION @extschema@.queue_heartbeat(
    receipts text[], lease interval = NULL
) RETURNS TABLE (receipt text, status text, lease_until timestamptz)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_heartbeat(text[], interval) IS
    'Renews leases without waiting, and says which jobs to stop working on.';

CREATE FUNCTION @extschema@.queue_checkpoint(receipt text, name text, value jsonb) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_checkpoint(text, text, jsonb) IS
    'Sets a checkpoint of a claimed job. False if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_checkpoints(id bigint) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_checkpoints(bigint) IS
    'A job''s checkpoints as an object, or NULL if the job is not stored.';

CREATE FUNCTION @extschema@.queue_signal(id bigint, name text, value jsonb = NULL) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_signal(bigint, text, jsonb) IS
    'Sets a checkpoint from outside, once, and wakes the job if it awaits that name.';

CREATE FUNCTION @extschema@.queue_await(
    receipt text, name text, timeout interval = NULL
) RETURNS TABLE (status text, value jsonb)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_await(text, text, interval) IS
    'Returns a checkpoint''s value, or suspends the job until a signal or the timeout.';

CREATE FUNCTION @extschema@.queue_subscribe(queue text, pattern text) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_subscribe(text, text) IS
    'Has a queue receive the topics that match a pattern. False if it did already.';

CREATE FUNCTION @extschema@.queue_unsubscribe(queue text, pattern text) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_unsubscribe(text, text) IS
    'Removes a subscription. False if there is none with that pattern.';

-- The subquery keeps the view from being updatable.
CREATE VIEW @extschema@.queue_subscriptions WITH (security_barrier) AS
SELECT queue, pattern FROM (SELECT queue, pattern FROM queue_ext.subscription) s
WHERE queue_ext.follows('@extschema@.queue_jobs', 'queue_subscriptions');
COMMENT ON VIEW @extschema@.queue_subscriptions IS 'The patterns of topics that each queue receives.';

-- These now become the owner by themselves: see src/pg/rights.rs.
ALTER FUNCTION @extschema@.queue_push(jsonb, text, integer, timestamptz, interval, integer, text, bigint,
    text, text, text, bigint[]) SECURITY INVOKER RESET search_path;
ALTER FUNCTION @extschema@.queue_push_many(jsonb, text, integer, timestamptz, interval, integer, text,
    bigint, text, bigint[]) SECURITY INVOKER RESET search_path;
ALTER FUNCTION @extschema@.queue_claim(text, bigint, text, interval, interval, text[])
    SECURITY INVOKER RESET search_path;
ALTER FUNCTION @extschema@.queue_ack(text, jsonb, text) SECURITY INVOKER RESET search_path;
ALTER FUNCTION @extschema@.queue_ack_many(text[], text) SECURITY INVOKER RESET search_path;

-- A job whose change was refused: src/job/aside. The row holds while the job's own columns are as
-- the last five are here.
CREATE TABLE queue_ext.set_aside (
    job         bigint      NOT NULL,
    cause       text        NOT NULL,
    since       timestamptz NOT NULL,
    retry_at    timestamptz NOT NULL,  -- infinity if the job was marked dead
    in_claim    boolean     NOT NULL,  -- whether a claim of it was refused
    shelf       "char"      NOT NULL,
    due_at      timestamptz NOT NULL,
    attempt     integer     NOT NULL,
    bucket      smallint    NOT NULL,
    lease_until timestamptz
);
CREATE INDEX set_aside_job ON queue_ext.set_aside (job);
ALTER TABLE queue_ext.set_aside REPLICA IDENTITY FULL;

-- Every upgrade script ends like this, from here on.

-- The objects that are new start with no rights but the owner's: neither PUBLIC's nor those
-- of ALTER DEFAULT PRIVILEGES.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT DISTINCT o.object,
               CASE a.grantee WHEN 0::oid THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
        FROM (
            SELECT tableoid, oid, relname, oid::regclass::text, relowner, relacl FROM pg_class
            UNION ALL
            SELECT tableoid, oid, proname, pg_catalog.concat('FUNCTION ', oid::regprocedure),
                   proowner, coalesce(proacl, pg_catalog.acldefault('f', proowner))
            FROM pg_proc
        ) o (classid, objid, name, object, owner, acl)
        JOIN pg_depend d USING (classid, objid)
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext' AND d.deptype = 'e'
        CROSS JOIN pg_catalog.aclexplode(o.acl) a
        WHERE a.grantee <> o.owner AND o.name = ANY ('{
            setting_or_default, arrival, issued, rows_arrive, set_aside,
            queue_retry_many, queue_cancel_many, queue_delete_many, queue_next, changing_call,
            leased_jobs, by_queue, by_queue_support, stored_queues,
            checkpoint, spared, subscription, held_queues, follows, queue_push_jobs, queue_publish,
            queue_heartbeat, queue_checkpoint, queue_checkpoints, queue_signal, queue_await,
            queue_subscribe, queue_unsubscribe, queue_subscriptions
        }'::name[])
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', given.object, given.grantee);
    END LOOP;
END
$$;

-- These check their callers for themselves: see src/pg/rights.rs.
GRANT EXECUTE ON FUNCTION
    @extschema@.queue_next(text, bigint, text, text[], interval, interval, text[], text),
    @extschema@.queue_retry_many(bigint[], interval),
    @extschema@.queue_cancel_many(bigint[]),
    @extschema@.queue_delete_many(bigint[]),
    @extschema@.queue_push_jobs(jsonb),
    @extschema@.queue_publish(text, jsonb, jsonb, jsonb),
    @extschema@.queue_heartbeat(text[], interval),
    @extschema@.queue_checkpoint(text, text, jsonb),
    @extschema@.queue_checkpoints(bigint),
    @extschema@.queue_signal(bigint, text, jsonb),
    @extschema@.queue_await(text, text, interval),
    @extschema@.queue_subscribe(text, text),
    @extschema@.queue_unsubscribe(text, text)
TO PUBLIC;
GRANT SELECT ON @extschema@.queue_subscriptions TO PUBLIC;

-- A rate limit refills by the monotonic clock.
ALTER TABLE queue_ext.rate ADD server_start pg_catalog.timestamptz, ADD uptime bigint;

-- Schedules keep the reading of their zone until they are saved again, and can be set aside.
ALTER TABLE queue_ext.schedule
    ADD legacy_timezone boolean NOT NULL DEFAULT true,
    ADD failed_at timestamptz,
    ADD failure text;
DROP INDEX queue_ext.schedule_next_run;
CREATE INDEX schedule_sound ON queue_ext.schedule (next_run_at, name) WHERE failed_at IS NULL;
CREATE INDEX schedule_set_aside ON queue_ext.schedule (failed_at) WHERE failed_at IS NOT NULL;

CREATE OR REPLACE VIEW @extschema@.queue_schedules AS
SELECT name, cron, timezone, queue, payload,
       priority::integer AS priority, overlap, next_run_at, last_run_at, last_job_id
FROM (SELECT * FROM queue_ext.schedule) s;

-- So that the database's owner can dump it.
GRANT USAGE ON SCHEMA queue_ext TO pg_database_owner;
GRANT SELECT ON ALL TABLES IN SCHEMA queue_ext TO pg_database_owner;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA queue_ext TO pg_database_owner;

-- A view's functions run with the rights of whoever reads it, also through a view of the user's.
-- Nobody can call these by name without a right on the private schema.
GRANT EXECUTE ON FUNCTION queue_ext.clock, queue_ext.add_error, queue_ext.holds_key,
    queue_ext.counters, queue_ext.leased_jobs, queue_ext.by_queue, queue_ext.held_queues,
    queue_ext.follows TO PUBLIC;

-- PostgreSQL takes all the privileges on an object that a script grants on for the extension's own,
-- and leaves those out of dumps. So set its record to what a fresh install has, without the grants
-- that users have made.
WITH granted (classid, objid, owner, acl) AS (
    SELECT tableoid, oid, nspowner, ARRAY[
               (pg_catalog.acldefault('n', nspowner))[1],
               pg_catalog.makeaclitem('pg_database_owner'::regrole, nspowner, 'USAGE', false)]
    FROM pg_namespace WHERE nspname = 'queue_ext'
    UNION ALL
    SELECT tableoid, oid, relowner, ARRAY[
               (pg_catalog.acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))[1],
               pg_catalog.makeaclitem('pg_database_owner'::regrole, relowner, 'SELECT', false)]
    FROM pg_class WHERE relnamespace = 'queue_ext'::regnamespace::oid AND relkind <> 'i'
    UNION ALL
    SELECT tableoid, oid, proowner, pg_catalog.acldefault('f', proowner)
    FROM pg_proc WHERE pronamespace = 'queue_ext'::regnamespace::oid
                   AND proname = ANY ('{clock,add_error,holds_key,counters,leased_jobs,by_queue,
                                        held_queues,follows}'::name[])
), dependencies AS (
    -- From PostgreSQL 17 on, that record has these on the roles that it names.
    DELETE FROM pg_shdepend d USING granted g, pg_database b
    WHERE d.classid = g.classid AND d.objid = g.objid AND d.deptype = 'i' AND d.refobjid <> g.owner
      AND d.dbid = b.oid AND b.datname = pg_catalog.current_database()
)
UPDATE pg_init_privs p SET initprivs = g.acl
FROM granted g WHERE p.classoid = g.classid AND p.objoid = g.objid AND p.objsubid = 0;

-- All connections must look at the tables and their version afresh, which a change to the settings
-- makes them do. And the worker may have left chores undone until now.
UPDATE queue_ext.setting SET paused = paused WHERE false;
SELECT queue_ext.call_worker();
