-- What the contenders that are one hand-made table have in common.

-- name: create_table
CREATE TABLE job (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_at      timestamptz NOT NULL DEFAULT now(),
    lease_until timestamptz,
    priority    int NOT NULL DEFAULT 0,
    attempt     int NOT NULL DEFAULT 0,
    queue       text NOT NULL,
    worker      text,
    payload     jsonb NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0)

-- name: insert
INSERT INTO job (queue, priority, payload) SELECT {queue}, {priority}, payload FROM {payloads}

-- name: push
{insert}

-- name: take
UPDATE job SET lease_until = now() + '1 hour', worker = 'worker', attempt = attempt + 1

-- name: is_ready
queue = {queue} AND lease_until IS NULL AND run_at <= now()

-- name: ack
WITH done AS (DELETE FROM job WHERE {is_acked} RETURNING id)
SELECT count(*) AS acked, {tally} FROM done

-- name: census
SELECT count(*), count(lease_until) FROM job

-- name: load
INSERT INTO job (queue, run_at, payload) SELECT {queue}, now() + '{delay} s', {payload} FROM {series}
