-- Groups with limits of their own, on queue_ext.sql.

-- name: limit_the_hundred
SELECT count(queue_configure_group({queue}, 'held ' || i, concurrency => 10, {limit}))
FROM generate_series(0, 99) AS i

-- name: setup/held
{limit_the_hundred}

-- name: load/held
SELECT count(*) FROM queue_push_many({many}, {queue}, group_key => 'held ' || {first} / 10000 % 100)

-- name: still_held
SELECT count(*) FROM queue_jobs WHERE group_key LIKE 'held %' AND state = 'blocked'

-- name: setup/own_limits
-- No group reaches its rate, but every claim counts against it.
SELECT count(queue_configure_group({queue}, 'g' || i, concurrency => 2, rate_limit => 1000 + i))
FROM generate_series(0, {keys} - 1) AS i

-- name: load/watched
SELECT count(*) FROM queue_push_many({many}, {queue}, group_key => 'watched')

-- name: group_row
SELECT * FROM queue_groups WHERE queue = {queue} AND group_key = 'watched'

-- name: setup/flood
CREATE TABLE bench.unrelated (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payload jsonb)

-- name: load/unrelated
INSERT INTO bench.unrelated (payload) SELECT {payload} FROM {series}

-- name: quiet_push
SELECT queue_push({payload}, {queue}, group_key => %s)

-- name: timed_claim
SELECT receipt, group_key, extract(epoch FROM lease_until - interval '1 hour' - pushed_at) * 1000
FROM queue_claim('worker', 1, {queue}, lease => '1 hour', wait => '100 ms')

-- name: timed_ack
SELECT queue_ack(%s, if_stale => 'error')
