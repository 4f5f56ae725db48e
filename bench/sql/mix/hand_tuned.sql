-- The hand-tuned queue in the real mix, where it needs an index to find the leases that ended.

-- name: setup/mix
CREATE INDEX ON job (lease_until) WHERE lease_until IS NOT NULL

-- name: push/mix
INSERT INTO job (queue, priority, run_at, payload)
VALUES (:queue, :priority, coalesce(:run_at, now()), :payload)

-- name: claim/mix
UPDATE job SET lease_until = now() + '{lease} s', worker = 'worker', attempt = attempt + 1
WHERE id = ANY (ARRAY(
    SELECT id FROM job WHERE queue = :queue AND lease_until IS NULL AND run_at <= now()
    ORDER BY priority, run_at, id LIMIT :count FOR NO KEY UPDATE SKIP LOCKED
))
RETURNING id AS handle, payload

-- name: ack/mix
DELETE FROM job WHERE id = ANY (:handles::bigint[])

-- name: fail/mix
UPDATE job SET lease_until = NULL, run_at = now() + make_interval(secs => :backoff)
WHERE id = :handle

-- name: lock/mix
SELECT FROM job WHERE id = :handle FOR NO KEY UPDATE

-- name: depth/mix
SELECT count(*) FROM job WHERE lease_until IS NULL AND run_at <= now() GROUP BY queue

-- name: sweep/mix
UPDATE job SET lease_until = NULL WHERE lease_until < now()
