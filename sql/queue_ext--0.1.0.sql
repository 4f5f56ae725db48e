-- The private tables. docs/design.md explains how they work together.

-- Nothing below may resolve to an object in the schema that the extension is installed in.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA queue_ext;

CREATE SEQUENCE queue_ext.job_id;

-- A job lies on one shelf, which decides the indexes that list it and what due_at means.
--
--   shelf  the job                                              due_at
--   q      is queued in its lane, or was claimed a moment ago   run_at
--   r      is running, and filed under the end of its lease     lease_until
--   s      sleeps until it may ask for its loose group's turn   run_at
--   p      is parked until its group gives it a turn            run_at
--   b      is blocked by a dependency                           run_at
--   d, v   is done, without and with a result                   when it finished
--   D, V   the same, and was pushed with a dedupe key           when it finished
--   x      is dead                                              when it finished
--   c      is cancelled                                         when it finished
--
-- A claim changes only attempt, lease_until, token and worker. No index may use these columns,
-- and pages are left over half empty, so that a claim is a heap-only update.
CREATE TABLE queue_ext.job (
    id           bigint      NOT NULL PRIMARY KEY,
    due_at       timestamptz NOT NULL,
    run_at       timestamptz NOT NULL,
    pushed_at    timestamptz NOT NULL,
    priority     smallint    NOT NULL,
    bucket       smallint    NOT NULL,
    shelf        "char"      NOT NULL,
    queue        text        NOT NULL COLLATE "C",
    attempt      integer     NOT NULL,
    lease_until  timestamptz,            -- set exactly while the job is running
    token        bigint,                 -- the second half of the receipt that holds
    worker       text COLLATE "C",       -- whose receipt that is
    max_attempts integer,                -- NULL: the queue's setting
    turn         boolean,                -- for an unfinished job in a group: has it the turn?
    group_key    text COLLATE "C",
    dedupe_key   text COLLATE "C",
    reply_to     text COLLATE "C",
    parent_id    bigint,
    depends_on   bigint[],
    result       jsonb,
    errors       jsonb,
    payload      jsonb       NOT NULL
) WITH (
    fillfactor = 45,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_cost_limit = 2000,
    vacuum_index_cleanup = on,
    vacuum_truncate = off,
    toast.vacuum_truncate = off
);

-- A scan checks every entry of an index page, and that is five times cheaper when all keys have a
-- fixed width. Queues whose hashes collide share a range, and statements filter by the name too.
CREATE INDEX job_lane ON queue_ext.job (hashtext(queue), priority, bucket, due_at, id)
    WHERE shelf IN ('q', 'r', 's');
CREATE INDEX job_timer ON queue_ext.job (shelf, queue, due_at, id)
    WHERE shelf NOT IN ('q', 'p', 'b');
CREATE INDEX job_group ON queue_ext.job (queue, group_key, turn, id)
    WHERE turn IS NOT NULL;
CREATE INDEX job_parent ON queue_ext.job (parent_id)
    WHERE parent_id IS NOT NULL;

DO $$
BEGIN
    ALTER TABLE queue_ext.job
        ALTER payload SET COMPRESSION lz4,
        ALTER result SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- a server built without lz4 keeps its default
END
$$;

-- A row for each configured queue. The row of the empty name, which no queue can have, holds the
-- defaults.
CREATE TABLE queue_ext.setting (
    queue              text     NOT NULL COLLATE "C" PRIMARY KEY,
    lease              interval NOT NULL DEFAULT '5 minutes',
    max_attempts       integer  NOT NULL DEFAULT 20,
    backoff            interval NOT NULL DEFAULT '1 second',
    max_backoff        interval NOT NULL DEFAULT '1 hour',
    buckets            integer  NOT NULL DEFAULT 1,
    keep_done          interval NOT NULL DEFAULT '0',
    keep_results       interval NOT NULL DEFAULT '24 hours',
    keep_dead          interval,
    dedupe_for         interval NOT NULL DEFAULT '0',
    concurrency        integer,
    worker_concurrency integer,
    group_concurrency  integer  NOT NULL DEFAULT 1,
    group_order        text     NOT NULL DEFAULT 'strict',
    rate_limit         integer,
    rate_period        interval NOT NULL DEFAULT '1 second',
    paused             boolean  NOT NULL DEFAULT false,
    first_slot         bigint   -- while a concurrency limit is set: where its slots begin
);
INSERT INTO queue_ext.setting (queue) VALUES ('');

-- The job that last took each dedupe key. Whether it still answers for it is read from the job.
CREATE TABLE queue_ext.dedupe (
    queue text   NOT NULL COLLATE "C",
    key   text   NOT NULL COLLATE "C",
    job   bigint NOT NULL,
    PRIMARY KEY (queue, key)
);

-- Job `job` waits for job `needs`.
CREATE TABLE queue_ext.edge (
    needs bigint NOT NULL,
    job   bigint NOT NULL
);
CREATE INDEX edge_needs ON queue_ext.edge (needs);
CREATE INDEX edge_job ON queue_ext.edge (job, needs);

-- What a transaction could not settle at its commit, and left to a later one.
CREATE TABLE queue_ext.leftover (
    task  text NOT NULL,
    queue text COLLATE "C",
    key   text COLLATE "C",  -- a group or dedupe key
    ids   bigint[]           -- job ids, as pairs of first and last
);
CREATE INDEX leftover_key ON queue_ext.leftover (queue, key);

-- The two tables of limits are read with uncommitted rows included, which is reliable only
-- because their rows are never updated.
CREATE SEQUENCE queue_ext.limit_seq;

-- A claim in a queue with a concurrency limit. It counts while the job runs under this token.
CREATE TABLE queue_ext.slot (
    seq    bigint NOT NULL,
    job    bigint NOT NULL,
    token  bigint NOT NULL,
    queue  text   NOT NULL COLLATE "C",
    worker text   NOT NULL COLLATE "C",
    PRIMARY KEY (queue, seq)
) WITH (vacuum_truncate = off);

-- The level of a rate limit's bucket after a claim. The newest row counts.
CREATE TABLE queue_ext.rate (
    seq   bigint      NOT NULL,
    at    timestamptz NOT NULL,
    spent float8      NOT NULL,
    queue text        NOT NULL COLLATE "C",
    PRIMARY KEY (queue, seq)
) WITH (vacuum_truncate = off);

-- A queue whose waiting jobs are being moved to new buckets, and how far that has come.
CREATE TABLE queue_ext.resize (
    queue    text   NOT NULL COLLATE "C",
    after_id bigint NOT NULL DEFAULT 0
);

CREATE TABLE queue_ext.schedule (
    name        text        NOT NULL COLLATE "C" PRIMARY KEY,
    cron        text        NOT NULL,
    timezone    text        NOT NULL,
    queue       text        NOT NULL COLLATE "C",
    payload     jsonb       NOT NULL,
    priority    smallint    NOT NULL,
    overlap     boolean     NOT NULL,
    next_run_at timestamptz NOT NULL,
    last_run_at timestamptz,
    last_job_id bigint
);
CREATE INDEX schedule_next_run ON queue_ext.schedule (next_run_at);

-- Under a publication FOR ALL TABLES, a table without a primary key would refuse deletes.
ALTER TABLE queue_ext.edge REPLICA IDENTITY FULL;
ALTER TABLE queue_ext.leftover REPLICA IDENTITY FULL;
ALTER TABLE queue_ext.resize REPLICA IDENTITY FULL;

-- What pg_dump carries over. Slots are left out: the next claim counts the running jobs afresh.
SELECT pg_catalog.pg_extension_config_dump('queue_ext.job', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.job_id', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.setting', $$WHERE queue <> ''$$);
SELECT pg_catalog.pg_extension_config_dump('queue_ext.dedupe', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.edge', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.leftover', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.limit_seq', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.rate', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.resize', '');
SELECT pg_catalog.pg_extension_config_dump('queue_ext.schedule', '');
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

CREATE FUNCTION queue_ext.counters() RETURNS TABLE (
    queue text, pushed bigint, claimed bigint, done bigint, retried bigint, dead bigint,
    since timestamptz
) LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_counters';

-- Called just before a commit, so that groups and dependencies are settled with the owner's rights.
CREATE FUNCTION queue_ext.settle() RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    AS 'MODULE_PATHNAME', 'queue_ext_settle';

-- Makes every connection drop its cached settings, however a row came to change.
CREATE FUNCTION queue_ext.setting_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_setting_changed';
CREATE TRIGGER setting_changed AFTER INSERT OR UPDATE OR DELETE ON queue_ext.setting
    FOR EACH ROW EXECUTE FUNCTION queue_ext.setting_changed();
ALTER TABLE queue_ext.setting ENABLE ALWAYS TRIGGER setting_changed;

-- Asks for a visit of the background worker when this transaction commits.
CREATE FUNCTION queue_ext.call_worker() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'queue_ext_call_worker';
SELECT queue_ext.call_worker();
-- The public functions. Each is the Rust function of the same name in src/api/.
--
-- None is STRICT, so that a NULL gets an error. Those that change anything are COST 10000, so that
-- in a WHERE clause they run after the other conditions.

-- Producing

CREATE FUNCTION @extschema@.queue_push(
    payload jsonb, queue text = 'default', priority integer = 0,
    run_at timestamptz = NULL, delay interval = NULL, max_attempts integer = NULL,
    reply_to text = NULL, parent_id bigint = NULL,
    dedupe_key text = NULL, on_duplicate text = 'keep',
    group_key text = NULL, depends_on bigint[] = NULL
) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_push IS
    'Adds a job and returns its id, or the id of the job that already holds dedupe_key.';

CREATE FUNCTION @extschema@.queue_push_many(
    payloads jsonb, queue text = 'default', priority integer = 0,
    run_at timestamptz = NULL, delay interval = NULL, max_attempts integer = NULL,
    reply_to text = NULL, parent_id bigint = NULL,
    group_key text = NULL, depends_on bigint[] = NULL
) RETURNS SETOF bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_push_many IS
    'Adds a job for each element of a JSON array and returns their ids, in order.';

-- Working

CREATE FUNCTION @extschema@.queue_claim(
    worker text, n bigint = 1, queue text = 'default', lease interval = NULL,
    wait interval = NULL, then_queues text[] = NULL
) RETURNS TABLE (
    id bigint, receipt text, payload jsonb, attempt integer, max_attempts integer, queue text,
    priority integer, group_key text, pushed_at timestamptz, lease_until timestamptz
)
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_claim IS
    'Leases up to n jobs to a worker, each with a receipt. With wait, sleeps until there is one.';

CREATE FUNCTION @extschema@.queue_ack(
    receipt text, result jsonb = NULL, if_stale text = 'ignore'
) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_ack IS
    'Marks a claimed job done. False, or with if_stale => ''error'' an error, if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_ack_many(
    receipts text[], if_stale text = 'ignore'
) RETURNS integer
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_ack_many IS
    'Marks claimed jobs done and returns how many of the receipts held.';

CREATE FUNCTION @extschema@.queue_fail(
    receipt text, error text = NULL, retry_in interval = NULL, outcome text = 'retry'
) RETURNS text
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_fail IS
    'Records a failed attempt. Returns ''retry'', ''dead'' or ''stale''.';

CREATE FUNCTION @extschema@.queue_extend(receipt text, lease interval) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_extend IS
    'Makes a lease end that long from now. False if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_release(receipt text, delay interval = NULL) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_release IS
    'Hands a claimed job back without spending its attempt. False if the receipt is stale.';

CREATE FUNCTION @extschema@.queue_expire_worker(worker text) RETURNS integer
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_expire_worker IS
    'Ends the leases of a crashed worker, voids its receipts and returns how many leases it had.';

CREATE FUNCTION @extschema@.queue_result(
    id bigint, wait interval = NULL
) RETURNS TABLE (state text, result jsonb, error text)
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_result IS
    'A job''s state, result and latest error. With wait, sleeps until the job finishes.';

CREATE FUNCTION @extschema@.queue_depth(
    queue text = 'default', at_most bigint = NULL
) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_depth IS
    'Counts a queue''s ready jobs, up to at_most.';

-- Operating

CREATE FUNCTION @extschema@.queue_configure(
    queue text, lease interval = NULL, max_attempts integer = NULL, backoff interval = NULL,
    max_backoff interval = NULL, buckets integer = NULL, keep_done interval = NULL,
    keep_results interval = NULL, keep_dead interval = NULL, dedupe_for interval = NULL,
    concurrency integer = NULL, worker_concurrency integer = NULL,
    group_concurrency integer = NULL, group_order text = NULL,
    rate_limit integer = NULL, rate_period interval = NULL, reset text[] = NULL
) RETURNS jsonb
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_configure IS
    'Changes the given settings of a queue, resets those named in reset, and returns them all.';

CREATE FUNCTION @extschema@.queue_pause(queue text) RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_pause IS
    'Stops claims from a queue. Pushes and acks go on.';

CREATE FUNCTION @extschema@.queue_resume(queue text) RETURNS void
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_resume IS
    'Lets claims take from a paused queue again.';

CREATE FUNCTION @extschema@.queue_retry(id bigint) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_retry IS
    'Gives a dead or cancelled job fresh attempts, or makes a scheduled one due now.';

CREATE FUNCTION @extschema@.queue_cancel(id bigint) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_cancel IS
    'Cancels an unfinished job and the jobs that depend on it.';

CREATE FUNCTION @extschema@.queue_delete(id bigint) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_delete IS
    'Removes a job, whatever its state.';

CREATE FUNCTION @extschema@.queue_purge(queue text, state text) RETURNS bigint
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_purge IS
    'Removes a queue''s jobs in one state, or ''all'', and returns how many.';

CREATE FUNCTION @extschema@.queue_schedule(
    name text, cron text, payload jsonb, queue text = 'default', timezone text = 'UTC',
    priority integer = 0, overlap boolean = false
) RETURNS timestamptz
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_schedule IS
    'Creates or replaces a cron schedule and returns its next run.';

CREATE FUNCTION @extschema@.queue_unschedule(name text) RETURNS boolean
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_unschedule IS
    'Removes a schedule. False if there is none of that name.';

CREATE FUNCTION @extschema@.queue_maintain() RETURNS jsonb
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp COST 10000 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_maintain IS
    'Does the background worker''s chores once and reports what it did.';

CREATE FUNCTION @extschema@.queue_health() RETURNS TABLE (name text, ok boolean, detail text)
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION @extschema@.queue_health IS
    'A row for each health check, with the remedy where one fails.';
-- The public views.
--
-- In `WHERE <condition> AND queue_cancel(id)` the condition must run first. So a view has either no
-- join and no subquery for each row, or a fence that no condition is pushed through.

-- Every job with its state. `Job::state` in src/store/job.rs is the same rule in Rust.
-- A job whose lease has lapsed can be claimed before anyone has put it back, so it is ready.
CREATE VIEW queue_ext.job_state AS
SELECT j.*,
       CASE
           WHEN j.lease_until IS NOT NULL THEN
               CASE WHEN j.lease_until > (SELECT queue_ext.clock()) THEN 'running'
                    WHEN j.attempt >= j.attempts_allowed THEN 'running'
                    ELSE 'ready'
               END
           WHEN j.shelf = 'q' THEN
               CASE WHEN j.due_at > (SELECT queue_ext.clock()) THEN 'scheduled' ELSE 'ready' END
           WHEN j.shelf = 's' AND j.due_at > (SELECT queue_ext.clock()) THEN 'scheduled'
           WHEN j.shelf IN ('s', 'p', 'b') THEN 'blocked'
           WHEN j.shelf = 'x' THEN 'dead'
           WHEN j.shelf = 'c' THEN 'cancelled'
           ELSE 'done'
       END AS state
FROM (
    SELECT *,
           coalesce(
               max_attempts,
               ((SELECT jsonb_object_agg(s.queue, s.max_attempts) FROM queue_ext.setting s) -> queue)::integer,
               (SELECT s.max_attempts FROM queue_ext.setting s WHERE s.queue = '')
           ) AS attempts_allowed
    FROM queue_ext.job
) j;

CREATE VIEW @extschema@.queue_jobs AS
SELECT j.id,
       j.queue,
       j.state,
       j.priority::integer AS priority,
       j.payload,
       j.attempt,
       j.attempts_allowed AS max_attempts,
       j.run_at,
       j.pushed_at,
       CASE WHEN j.state = 'running' THEN j.worker END AS worker,
       CASE WHEN j.state = 'running' THEN j.lease_until END AS lease_until,
       CASE WHEN j.shelf NOT IN ('q', 'r', 's', 'p', 'b') THEN j.due_at END AS finished_at,
       j.result,
       j.errors_now -> -1 ->> 'error' AS error,
       j.errors_now AS errors,
       j.bucket::integer AS bucket,
       j.reply_to,
       j.parent_id,
       CASE WHEN queue_ext.holds_key(j.id, j.queue, j.dedupe_key) THEN j.dedupe_key END AS dedupe_key,
       j.group_key,
       j.depends_on
FROM (
    SELECT *,
           CASE WHEN lease_until IS NOT NULL AND state = 'ready'
                THEN queue_ext.add_error(errors, attempt, worker, lease_until, 'lease expired')
                ELSE coalesce(errors, '[]')
           END AS errors_now
    FROM queue_ext.job_state
) j;
COMMENT ON VIEW @extschema@.queue_jobs IS 'Every stored job.';

CREATE VIEW @extschema@.queue_stats AS
SELECT queue,
       coalesce(sum(jobs) FILTER (WHERE state = 'scheduled'), 0)::bigint AS scheduled,
       coalesce(sum(jobs) FILTER (WHERE state = 'blocked'), 0)::bigint AS blocked,
       coalesce(sum(jobs) FILTER (WHERE state = 'ready'), 0)::bigint AS ready,
       coalesce(sum(jobs) FILTER (WHERE state = 'running'), 0)::bigint AS running,
       coalesce(sum(jobs) FILTER (WHERE state = 'done'), 0)::bigint AS done,
       coalesce(sum(jobs) FILTER (WHERE state = 'dead'), 0)::bigint AS dead,
       coalesce(sum(jobs) FILTER (WHERE state = 'cancelled'), 0)::bigint AS cancelled,
       queue_ext.clock() - min(oldest) FILTER (WHERE state = 'ready') AS oldest_ready_age,
       coalesce(bool_or(paused), false) AS paused
FROM (
    SELECT queue, state, count(*) AS jobs, min(run_at) AS oldest
    FROM queue_ext.job_state GROUP BY queue, state
) counts
FULL JOIN (SELECT queue, paused FROM queue_ext.setting WHERE queue <> '') configured USING (queue)
GROUP BY queue;
COMMENT ON VIEW @extschema@.queue_stats IS
    'For each queue that has jobs or settings, how many jobs are in each state.';

CREATE VIEW @extschema@.queue_counters AS
SELECT queue, pushed, claimed, done, retried, dead, since FROM queue_ext.counters();
COMMENT ON VIEW @extschema@.queue_counters IS
    'Committed totals for each queue, kept in shared memory. Empty without preload.';

CREATE VIEW @extschema@.queue_workers AS
SELECT worker,
       queue,
       count(*) AS running,
       min(lease_until) AS next_lease_end
FROM queue_ext.job_state
WHERE lease_until IS NOT NULL AND state = 'running'
GROUP BY 1, 2;
COMMENT ON VIEW @extschema@.queue_workers IS 'For each worker and queue, the jobs it is running.';

CREATE VIEW @extschema@.queue_settings AS
SELECT q.queue,
       s.lease, s.max_attempts, s.backoff, s.max_backoff, s.buckets, s.keep_done, s.keep_results,
       s.keep_dead, s.dedupe_for, s.concurrency, s.worker_concurrency, s.group_concurrency,
       s.group_order, s.rate_limit, s.rate_period, s.paused
FROM (
    SELECT queue FROM queue_ext.setting WHERE queue <> ''
    UNION
    SELECT DISTINCT queue FROM queue_ext.job
) q
CROSS JOIN LATERAL (
    SELECT * FROM queue_ext.setting WHERE queue IN (q.queue, '') ORDER BY queue DESC LIMIT 1
) s
OFFSET 0;
COMMENT ON VIEW @extschema@.queue_settings IS
    'The settings in force for each queue that has jobs or settings.';

-- The subquery keeps the view from being updatable.
CREATE VIEW @extschema@.queue_schedules AS
SELECT name, cron, timezone, queue, payload,
       priority::integer AS priority, overlap, next_run_at, last_run_at, last_job_id
FROM (SELECT * FROM queue_ext.schedule) s;
COMMENT ON VIEW @extschema@.queue_schedules IS 'Every schedule, with its last and next run.';
-- Who may call what. The two granting functions run with the caller's own rights.

-- What each of the rights in queue_grant() covers.
CREATE VIEW queue_ext.privilege (rights, privilege, object) AS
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
CROSS JOIN unnest(covers.rights) r (rights)
JOIN (
    SELECT 'pg_proc'::regclass, oid, proname, 'EXECUTE ON FUNCTION', oid::regprocedure::text
    FROM pg_proc
    UNION ALL
    SELECT 'pg_class'::regclass, oid, relname, 'SELECT ON', oid::regclass::text
    FROM pg_class
) p (classid, objid, name, privilege, object) ON p.name = ANY (covers.names)
JOIN pg_depend d USING (classid, objid)
JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext' AND d.deptype = 'e';

CREATE FUNCTION queue_ext.check_role(role name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF role IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'role must not be NULL';
    ELSIF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role) THEN
        RAISE undefined_object USING MESSAGE = format('role "%s" does not exist', role);
    END IF;
END
$$;

CREATE FUNCTION @extschema@.queue_grant(role name, rights text = 'work') RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp COST 10000
AS $$
DECLARE
    covered record;
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'queue_ext');
BEGIN
    IF rights IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'rights must not be NULL';
    ELSIF rights NOT IN ('watch', 'push', 'work', 'admin') THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'rights must be ''watch'', ''push'', ''work'' or ''admin''';
    END IF;
    PERFORM queue_ext.check_role(role);

    FOR covered IN SELECT * FROM queue_ext.privilege p WHERE p.rights = queue_grant.rights LOOP
        EXECUTE format('GRANT %s %s TO %I', covered.privilege, covered.object, role);
    END LOOP;
    IF NOT has_schema_privilege(role, home, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', home, role);
    END IF;
END
$$;
COMMENT ON FUNCTION @extschema@.queue_grant IS
    'Gives a role the rights ''watch'', ''push'', ''work'' or ''admin'', on top of those it has.';

CREATE FUNCTION @extschema@.queue_revoke(role name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp COST 10000
AS $$
DECLARE
    covered record;
BEGIN
    PERFORM queue_ext.check_role(role);
    FOR covered IN SELECT * FROM queue_ext.privilege p WHERE p.rights = 'admin' LOOP
        EXECUTE format('REVOKE %s %s FROM %I', covered.privilege, covered.object, role);
    END LOOP;
END
$$;
COMMENT ON FUNCTION @extschema@.queue_revoke IS 'Takes back every right that queue_grant() gave a role.';

-- Start with no rights but the owner's: neither PUBLIC's nor those of ALTER DEFAULT PRIVILEGES.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT DISTINCT o.object, CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
        FROM (
            SELECT 'pg_proc'::regclass, oid, 'FUNCTION ' || oid::regprocedure, proowner,
                   coalesce(proacl, acldefault('f', proowner))
            FROM pg_proc
            UNION ALL
            SELECT 'pg_class'::regclass, oid, oid::regclass::text, relowner, relacl
            FROM pg_class
            UNION ALL
            SELECT 'pg_namespace'::regclass, oid, 'SCHEMA ' || oid::regnamespace, nspowner, nspacl
            FROM pg_namespace
        ) o (classid, objid, object, owner, acl)
        JOIN pg_depend d USING (classid, objid)
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext' AND d.deptype = 'e'
        CROSS JOIN aclexplode(o.acl) a
        WHERE a.grantee <> o.owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', given.object, given.grantee);
    END LOOP;
END
$$;
