-- The fastest queue we can write in plain SQL, on table.sql: SKIP LOCKED over a partial index
-- that is already in claim order. It has no index for finding expired leases, and its ack does
-- not check who holds the job; both would slow it down.

-- name: install
{create_table};
CREATE INDEX ON job (queue, priority, run_at, id) WHERE lease_until IS NULL

-- name: next
SELECT id FROM job WHERE {is_ready} ORDER BY priority, run_at, id LIMIT {batch}

-- name: is_next
id = ANY (ARRAY({next} FOR NO KEY UPDATE SKIP LOCKED))

-- name: is_next/one
id = ({next} FOR NO KEY UPDATE SKIP LOCKED)

-- name: take_next
{take} WHERE {is_next} RETURNING id, payload

-- name: claim
WITH taken AS ({take_next}) SELECT {claimed} FROM taken

-- name: ack_and_claim
WITH done AS (DELETE FROM job WHERE {is_acked}), taken AS ({take_next})
SELECT {claimed}, {tally} FROM taken

-- name: load/queues
INSERT INTO job (queue, payload) SELECT 'q' || i % {keys}, {payload} FROM {series}

-- name: load/priorities
INSERT INTO job (queue, priority, payload) SELECT {queue}, i % {keys}, {payload} FROM {series}

-- name: push/notifying
WITH pushed AS ({insert}) SELECT pg_notify('jobs', '')

-- name: listen
LISTEN jobs

-- name: setup/limited
CREATE INDEX ON job (queue) WHERE lease_until IS NOT NULL

-- name: is_next/limited
-- The usual recipe for a limit, under REPEATABLE READ. It is exact only without SKIP LOCKED:
-- claims that counted the same running jobs meet on one row, and all but one get 40001.
id = ({next}) AND (SELECT count(*) FROM job WHERE queue = {queue} AND lease_until IS NOT NULL) < {limit}

-- name: setup/pooled
-- Behind a pooler that cannot prepare statements, PL/pgSQL keeps the plans.
CREATE FUNCTION push_one(jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN INSERT INTO job (queue, payload) VALUES ({queue}, $1); END $$;
CREATE FUNCTION claim_one() RETURNS TABLE (id bigint, payload jsonb) LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN RETURN QUERY {take_next}; END $$;
CREATE FUNCTION ack_one(bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN DELETE FROM job WHERE id = $1; RETURN FOUND; END $$

-- name: push/pooled
SELECT push_one(:payload)

-- name: claim/pooled
SELECT {claimed} FROM claim_one()

-- name: ack/pooled
SELECT ack_one(:handles)::int AS acked, {tally}
