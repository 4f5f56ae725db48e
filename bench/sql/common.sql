-- Pieces that every contender's file may use or replace. statements.py explains the format.

-- name: install_tally
-- Each round's ack draws one number, so the runner can read the progress at any moment.
CREATE SCHEMA bench;
CREATE UNLOGGED SEQUENCE bench.rounds MINVALUE 0;
SELECT setval('bench.rounds', 0)

-- name: tally
nextval('bench.rounds')

-- name: progress
SELECT last_value, pg_current_wal_insert_lsn() - '0/0' FROM bench.rounds

-- name: sizes
SELECT sum(pg_table_size(relid)), sum(pg_indexes_size(relid)) FROM pg_stat_user_tables

-- name: setup
-- Runs in a new database before its jobs are loaded.

-- name: queue
'{queue_name}'

-- name: queue/queues
'q' || :key

-- name: priority
0

-- name: priority/priorities
:key

-- name: series
generate_series({first}, {last}) AS i

-- name: claimed
-- A claim's select list: how many jobs, what the ack needs, and every payload for the client.
count(*) AS got, {handles} AS handles, string_agg({payload_column}::text, '') AS received

-- name: claimed/lean
{handles} AS handles

-- name: tally/lean
0 AS rounds

-- name: handles/lean_one
{handle_column}

-- name: lean_round
{claim} \gset
{ack}

-- name: lean_round/next
{ack_and_claim}

-- name: no_handles
-- What a client has in hand before its first claim.
{}

-- name: no_handles/one
0

-- name: handles
array_agg({handle_column})

-- name: handles/one
max({handle_column})

-- name: handle_column
id

-- name: payload_column
payload

-- name: is_acked
-- Finds the rows that an ack names.
id = ANY (:handles::bigint[])

-- name: is_acked/one
id = :handles::bigint

-- name: payloads
-- What a push sends, as rows.
unnest(:payloads::jsonb[]) AS payload

-- name: payloads/one
CAST(:payload AS jsonb) AS payload

-- name: every_queue
unnest(string_to_array('{queues}', ',')) AS queue

-- name: claim_grouped
{claim}

-- name: sweep
-- Takes back the jobs whose leases have ended, for a queue that needs to be told.

-- name: waiters
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'waiter' AND state = 'active'

-- name: end_waiters
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'waiter'

-- name: setup/churn
-- Three calls a round, made inside the server so that a million take seconds.
CREATE PROCEDURE bench.churn(rounds int, commit_each boolean) LANGUAGE plpgsql AS $$
DECLARE
    handle {handle_type};
BEGIN
    FOR i IN 1..rounds LOOP
        {churn_round};
        IF commit_each THEN
            COMMIT;
        END IF;
    END LOOP;
END $$

-- name: check
-- For pgbench: a short batch, or a job that someone else finished, ends the run with an error.
\if :got != {batch} OR :acked != {batch}
    DO $$ BEGIN RAISE 'a claim came back short, or a job was acked twice'; END $$;
\endif
