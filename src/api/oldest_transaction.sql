-- Whatever has held back VACUUM in this database since before $1. A standby's feedback has no
-- start time, so it counts once it is a million transactions behind.
SELECT who FROM (
    SELECT format('the transaction of process %s, open for %s s,',
                  pid, floor(extract(epoch FROM clock_timestamp() - xact_start))),
           xact_start
    FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker' AND xact_start < $1
      AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL AND datname = current_database())
    UNION ALL
    SELECT format('the prepared transaction %s in pg_prepared_xacts', transaction), prepared
    FROM pg_prepared_xacts
    WHERE prepared < $1
    UNION ALL
    SELECT format('the replication slot %s', slot_name), $1
    FROM pg_replication_slots
    WHERE age(xmin) > 1000000
    UNION ALL
    SELECT format('the standby served by process %s', pid), $1
    FROM pg_stat_replication
    WHERE age(backend_xmin) > 1000000
) old (who, since)
ORDER BY since
LIMIT 1
