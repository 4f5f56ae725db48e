-- pg-boss, each queue in a table of its own. workers/pg_boss.mjs asks the installed library for
-- the statements that it sends: `insert_head`, `insert_tail`, `fetch_head`, `fetch_update` and
-- `complete`. pg-boss keeps a completed job until its maintenance removes it.

-- name: install

-- name: payload_column
data

-- name: handles/one
array_agg(id)

-- name: push
{insert_head} :payloads {insert_tail}

-- name: claim
{fetch_head}, taken AS ({fetch_update}) SELECT {claimed} FROM taken

-- name: ack
{complete} SELECT count(*) AS acked, {tally} FROM results

-- name: census
SELECT count(*), count(*) FILTER (WHERE state = 'active') FROM pgboss.job WHERE state <> 'completed'

-- name: load
{insert_head}
(SELECT json_agg(json_build_object('data', {payload}::json, 'startAfter', '{delay} s')) FROM {series})
{insert_tail}
