-- The public functions. Each is the Rust function of the same name in src/api/.
--
-- None is STRICT, so that a NULL gets an error. Those that change anything are COST 10000, so that
-- in a WHERE clause they run after the other conditions, and have the support function that refuses
-- a query where they would not. They become the owner by themselves: see src/pg/rights.rs.

-- Producing

CREATE FUNCTION @extschema@.queue_push(
    payload jsonb, queue text = 'default', priority integer = 0,
    run_at timestamptz = NULL, delay interval = NULL, max_attempts integer = NULL,
    reply_to text = NULL, parent_id bigint = NULL,
    dedupe_key text = NULL, on_duplicate text = 'keep',
    group_key text = NULL, depends_on bigint[] = NULL
) RETURNS bigint
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_push IS
    'Adds a job and returns its id, or the id of the job that already holds dedupe_key.';

CREATE FUNCTION @extschema@.queue_push_many(
    payloads jsonb, queue text = 'default', priority integer = 0,
    run_at timestamptz = NULL, delay interval = NULL, max_attempts integer = NULL,
    reply_to text = NULL, parent_id bigint = NULL,
    group_key text = NULL, depends_on bigint[] = NULL
) RETURNS SETOF bigint
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_push_many IS
    'Adds a job for each element of a JSON array and returns their ids, in order.';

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

-- Working

CREATE FUNCTION @extschema@.queue_claim(
    worker text, n bigint = 1, queue text = 'default', lease interval = NULL,
    wait interval = NULL, then_queues text[] = NULL
) RETURNS TABLE (
    id bigint, receipt text, payload jsonb, attempt integer, max_attempts integer, queue text,
    priority integer, group_key text, pushed_at timestamptz, lease_until timestamptz
)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_claim IS
    'Leases up to n jobs to a worker, each with a receipt. With wait, sleeps until there is one.';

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

CREATE FUNCTION @extschema@.queue_ack(
    receipt text, result jsonb = NULL, if_stale text = 'ignore'
) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_ack IS
    'Marks a claimed job done. False, or with if_stale => ''error'' an error, if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_ack_many(
    receipts text[], if_stale text = 'ignore'
) RETURNS integer
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_ack_many IS
    'Marks claimed jobs done and returns how many of the receipts held.';

CREATE FUNCTION @extschema@.queue_fail(
    receipt text, error text = NULL, retry_in interval = NULL, outcome text = 'retry'
) RETURNS text
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_fail IS
    'Records a failed attempt. Returns ''retry'', ''dead'' or ''stale''.';

CREATE FUNCTION @extschema@.queue_extend(receipt text, lease interval) RETURNS boolean
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_extend IS
    'Makes a lease end that long from now. False if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_heartbeat(
    receipts text[], lease interval = NULL
) RETURNS TABLE (receipt text, status text, lease_until timestamptz)
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_heartbeat(text[], interval) IS
    'Renews leases without waiting, and says which jobs to stop working on.';

CREATE FUNCTION @extschema@.queue_release(receipt text, delay interval = NULL) RETURNS boolean
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_release IS
    'Hands a claimed job back without spending its attempt. False if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_expire_worker(worker text) RETURNS integer
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_expire_worker IS
    'Ends the leases of a crashed worker, voids its receipts and returns how many leases it had.';

CREATE FUNCTION @extschema@.queue_result(
    id bigint, wait interval = NULL
) RETURNS TABLE (state text, result jsonb, error text)
    LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_result IS
    'A job''s state, result and latest error. With wait, sleeps until the job finishes.';

CREATE FUNCTION @extschema@.queue_depth(
    queue text = 'default', at_most bigint = NULL
) RETURNS bigint
    LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_depth IS
    'Counts a queue''s ready jobs, up to at_most.';

-- Checkpoints and signals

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

-- Operating

CREATE FUNCTION @extschema@.queue_configure(
    queue text, lease interval = NULL, max_attempts integer = NULL, backoff interval = NULL,
    max_backoff interval = NULL, buckets integer = NULL, keep_done interval = NULL,
    keep_results interval = NULL, keep_dead interval = NULL, dedupe_for interval = NULL,
    concurrency integer = NULL, worker_concurrency integer = NULL,
    group_concurrency integer = NULL, group_order text = NULL,
    rate_limit integer = NULL, rate_period interval = NULL, reset text[] = NULL
) RETURNS jsonb
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_configure IS
    'Changes the given settings of a queue, resets those named in reset, and returns them all.';

CREATE FUNCTION @extschema@.queue_configure_group(
    queue text, group_key text, concurrency integer = NULL, rate_limit integer = NULL,
    rate_period interval = NULL, paused boolean = NULL, reset text[] = NULL
) RETURNS jsonb
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_configure_group(text, text, integer, integer, interval, boolean, text[]) IS
    'Changes the limits of one group, or with the key '''' the defaults, and returns those in force.';

CREATE FUNCTION @extschema@.queue_pause(queue text) RETURNS void
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_pause IS
    'Stops claims from a queue. Pushes and acks go on.';

CREATE FUNCTION @extschema@.queue_resume(queue text) RETURNS void
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_resume IS
    'Lets claims take from a paused queue again.';

CREATE FUNCTION @extschema@.queue_retry(id bigint) RETURNS boolean
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_retry IS
    'Gives a dead or cancelled job fresh attempts, or makes a scheduled one due now.';

CREATE FUNCTION @extschema@.queue_cancel(id bigint) RETURNS boolean
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_cancel IS
    'Cancels an unfinished job and the jobs that depend on it.';

CREATE FUNCTION @extschema@.queue_delete(id bigint) RETURNS boolean
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_delete IS
    'Removes a job, whatever its state.';

CREATE FUNCTION @extschema@.queue_retry_many(ids bigint[], spread interval = NULL) RETURNS bigint
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_retry_many(bigint[], interval) IS
    'Retries jobs, due now or evenly over spread, and returns how many.';

CREATE FUNCTION @extschema@.queue_cancel_many(ids bigint[]) RETURNS bigint
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_cancel_many(bigint[]) IS
    'Cancels unfinished jobs and returns how many. The jobs that depend on them follow.';

CREATE FUNCTION @extschema@.queue_delete_many(ids bigint[]) RETURNS bigint
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_delete_many(bigint[]) IS
    'Removes jobs, whatever their state, and returns how many.';

CREATE FUNCTION @extschema@.queue_purge(queue text, state text) RETURNS bigint
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_purge IS
    'Removes a queue''s jobs in one state, or ''all'', and returns how many.';

CREATE FUNCTION @extschema@.queue_schedule(
    name text, cron text, payload jsonb, queue text = 'default', timezone text = 'UTC',
    priority integer = 0, overlap boolean = false
) RETURNS timestamptz
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_schedule IS
    'Creates or replaces a cron schedule and returns its next run.';

CREATE FUNCTION @extschema@.queue_unschedule(name text) RETURNS boolean
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_unschedule IS
    'Removes a schedule. False if there is none of that name.';

CREATE FUNCTION @extschema@.queue_run_schedule(name text) RETURNS bigint
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_run_schedule(text) IS
    'Pushes a schedule''s job now. NULL if there is no such schedule, or it may not overlap.';

CREATE FUNCTION @extschema@.queue_subscribe(queue text, pattern text) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_subscribe(text, text) IS
    'Has a queue receive the topics that match a pattern. False if it did already.';

CREATE FUNCTION @extschema@.queue_unsubscribe(queue text, pattern text) RETURNS boolean
    LANGUAGE c COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_unsubscribe(text, text) IS
    'Removes a subscription. False if there is none with that pattern.';

CREATE FUNCTION @extschema@.queue_maintain() RETURNS jsonb
    LANGUAGE c SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_maintain IS
    'Does the background worker''s chores once and reports what it did.';

CREATE FUNCTION @extschema@.queue_find(filter jsonb, before_id bigint = NULL, n integer = 50)
RETURNS SETOF bigint
    LANGUAGE c ROWS 50 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_find(jsonb, bigint, integer) IS
    'The ids of the newest jobs that match a filter.';

CREATE FUNCTION @extschema@.queue_health() RETURNS TABLE (name text, ok boolean, detail text)
    LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_health IS
    'A row for each health check, with the remedy where one fails.';

CREATE FUNCTION @extschema@.queue_rights(queue text = NULL) RETURNS text[]
    LANGUAGE c STABLE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_rights(text) IS
    'The caller''s rights on a queue, or with NULL on any.';
