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
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call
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
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    COST 10000 SUPPORT queue_ext.changing_call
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
        SELECT DISTINCT o.object, CASE a.grantee WHEN 0::oid THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
        FROM (
            SELECT tableoid, oid, 'FUNCTION ' || oid::regprocedure::text, proowner,
                   coalesce(proacl, pg_catalog.acldefault('f', proowner))
            FROM pg_proc
            UNION ALL
            SELECT tableoid, oid, oid::regclass::text, relowner, relacl
            FROM pg_class
            UNION ALL
            SELECT tableoid, oid, 'SCHEMA ' || oid::regnamespace::text, nspowner, nspacl
            FROM pg_namespace
        ) o (classid, objid, object, owner, acl)
        JOIN pg_depend d USING (classid, objid)
        JOIN pg_extension e ON e.oid = d.refobjid AND e.extname = 'queue_ext' AND d.deptype = 'e'
        CROSS JOIN pg_catalog.aclexplode(o.acl) a
        WHERE a.grantee <> o.owner
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', given.object, given.grantee);
    END LOOP;
END
$$;

-- Each function added since 0.1.0 checks for itself that its caller may execute one of the
-- functions above: see src/pg/rights.rs.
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

-- So that the database's owner can dump it.
GRANT USAGE ON SCHEMA queue_ext TO pg_database_owner;
GRANT SELECT ON ALL TABLES IN SCHEMA queue_ext TO pg_database_owner;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA queue_ext TO pg_database_owner;

-- A view's functions run with the rights of whoever reads it, also through a view of the user's.
-- Nobody can call these by name without a right on the private schema.
GRANT EXECUTE ON FUNCTION queue_ext.clock, queue_ext.add_error, queue_ext.holds_key,
    queue_ext.counters, queue_ext.leased_jobs, queue_ext.by_queue, queue_ext.held_queues,
    queue_ext.follows TO PUBLIC;
