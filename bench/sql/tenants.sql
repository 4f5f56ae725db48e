-- One tenant's big commits, on queue_ext.sql. `setup` prepares one, `heavy` is the commit, and
-- `ready` must give the expected number once it has had its whole effect. Only `leftovers`
-- reaches past the public API.

-- name: numbers
generate_series(1, {count}) AS i

-- name: ready
SELECT queue_depth('heavy')

-- name: leftovers
SELECT EXISTS (SELECT FROM queue_ext.leftover)

-- name: setup/unrelated
CREATE TABLE bench.unrelated (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, key text UNIQUE, payload jsonb
)

-- name: heavy/unrelated
INSERT INTO bench.unrelated (key, payload) SELECT 'g' || i, {payload} FROM {numbers}

-- name: push_to_groups
SELECT count(queue_push({payload}, 'heavy', group_key => 'g' || i)) FROM {numbers}

-- name: heavy/many_groups
{push_to_groups}

-- name: setup/more_turns
-- Two jobs in each group, so that the change gives every group another turn.
{push_to_groups};
{push_to_groups}

-- name: heavy/more_turns
SELECT queue_configure('heavy', group_concurrency => 2)

-- name: push_many
SELECT count(*) FROM generate_series(1, {count} / 1000) AS chunk, LATERAL queue_push_many(
    (SELECT jsonb_agg({payload}::jsonb) FROM generate_series(1, 1000) WHERE chunk > 0), 'heavy',
    depends_on => {parents}
)

-- name: parents
NULL

-- name: parents/fan_out
ARRAY(SELECT id FROM queue_jobs WHERE queue = 'parent')

-- name: setup/fan_out
SELECT queue_push({payload}, 'parent');
{push_many}

-- name: heavy/fan_out
SELECT queue_ack(receipt, if_stale => 'error') FROM queue_claim('worker', 1, 'parent')

-- name: setup/purge
{push_many}

-- name: setup/grouped_purge
SELECT count(queue_push({payload}, 'heavy', group_key => 'g' || i % ({count} / 4))) FROM {numbers}

-- name: heavy/grouped_purge
{purge_all}

-- name: heavy/purge
{purge_all}

-- name: purge_all
SELECT queue_purge('heavy', 'all')

-- name: heavy/many_priorities
SELECT count(queue_push({payload}, 'heavy', i)) FROM {numbers}

-- name: probe_push
SELECT queue_push({payload}, %(queue)s, group_key => %(group)s, depends_on => %(parents)s::bigint[])

-- name: probe_claim
SELECT receipt FROM queue_claim('probe', 1, %(queue)s, wait => '1 s')

-- name: probe_ack
SELECT queue_ack(%(receipt)s, if_stale => 'error')
