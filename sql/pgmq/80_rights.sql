-- Who may use what.

DO $$ BEGIN EXECUTE queue_ext.revocations('queue_ext_pgmq'); END $$;

-- Each checks its caller's rights on the queue. More than SELECT on a view would let anyone lock its tables.
GRANT USAGE ON SCHEMA pgmq TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgmq TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA pgmq TO PUBLIC;
-- A view's functions run with the rights of whoever reads it.
GRANT EXECUTE ON FUNCTION queue_ext_pgmq.last_notified_at, queue_ext_pgmq.refuse_bindings TO PUBLIC;

-- So that the database's owner can dump it.
GRANT USAGE ON SCHEMA queue_ext_pgmq TO pg_database_owner;
GRANT SELECT ON ALL TABLES IN SCHEMA queue_ext_pgmq TO pg_database_owner;
