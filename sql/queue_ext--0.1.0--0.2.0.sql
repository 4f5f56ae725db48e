-- ALTER EXTENSION queue_ext UPDATE, from 0.1.0. "Releasing a version" in docs/contributing.md has
-- the rules for this script, and pg_test/upgrade checks them.

-- Nothing below may resolve to an object in the schema that the extension is installed in.
SET LOCAL search_path = pg_catalog, pg_temp;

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
    IF string_to_array(library, '.')::integer[] < '{0,2,0}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('queue_ext cannot be updated while its library is still %s', library),
            HINT = 'Restart the server, and then run ALTER EXTENSION queue_ext UPDATE again.';
    END IF;
END
$$;

CREATE OR REPLACE VIEW queue_ext.job_state AS
SELECT j.id, j.due_at, j.run_at, j.pushed_at, j.priority, j.bucket, j.shelf, j.queue, j.attempt,
       j.lease_until, j.token, j.worker, j.max_attempts, j.turn, j.group_key, j.dedupe_key,
       j.reply_to, j.parent_id, j.depends_on, j.result, j.errors, j.payload, j.attempts_allowed,
       CASE
           WHEN j.lease_until IS NOT NULL THEN
               CASE WHEN j.lease_until > (SELECT queue_ext.clock()) THEN 'running'
                    WHEN j.attempt >= j.attempts_allowed THEN 'running'
                    ELSE 'ready'
               END
           WHEN j.shelf = 'q' OR j.shelf = 'r' THEN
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

-- New functions start with no rights but the owner's, whatever the default privileges.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT DISTINCT p.oid::regprocedure AS routine,
               CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
        FROM pg_catalog.pg_proc p
        JOIN pg_catalog.pg_depend d ON (d.classid, d.objid, d.deptype) = (p.tableoid, p.oid, 'e')
        JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext'
        CROSS JOIN pg_catalog.aclexplode(coalesce(p.proacl, pg_catalog.acldefault('f', p.proowner))) a
        WHERE a.grantee <> p.proowner
          AND p.proname IN ('queue_retry_many', 'queue_cancel_many', 'queue_delete_many')
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION %s FROM %s', given.routine, given.grantee);
    END LOOP;
END
$$;

-- These check their callers for themselves: see src/pg/rights.rs.
GRANT EXECUTE ON FUNCTION
    @extschema@.queue_retry_many(bigint[], interval),
    @extschema@.queue_cancel_many(bigint[]),
    @extschema@.queue_delete_many(bigint[])
TO PUBLIC;

-- Every upgrade script ends like this. A change to a setting makes all connections look at the
-- tables and their version afresh, and the worker may have left chores undone until now.
UPDATE queue_ext.setting SET paused = paused WHERE queue = '';
SELECT queue_ext.call_worker();
