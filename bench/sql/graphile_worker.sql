-- graphile-worker. A task stands for a queue. workers/graphile_worker.mjs asks the installed
-- library for the statements that its workers send: `fetch_head`, `fetch_update` and `complete`.

-- name: install
INSERT INTO graphile_worker._private_tasks (identifier) VALUES ('bench'), ('other')

-- name: task_id/bench
1

-- name: task_id/other
2

-- name: add_jobs
SELECT count(*) FROM graphile_worker.add_jobs

-- name: push
{add_jobs}(ARRAY(
    SELECT ({queue}, payload, NULL, NULL, NULL, NULL, {priority}, NULL)::graphile_worker.job_spec
    FROM {payloads}
))

-- name: payloads
unnest(:payloads::json[]) AS payload

-- name: payloads/one
CAST(:payload AS json) AS payload

-- name: claim
{fetch_head}, taken AS ({fetch_update} RETURNING jobs.id, jobs.payload)
SELECT {claimed} FROM taken

-- name: ack
WITH done AS ({complete} RETURNING id) SELECT count(*) AS acked, {tally} FROM done

-- name: census
SELECT count(*), count(locked_at) FROM graphile_worker._private_jobs

-- name: load
{add_jobs}(ARRAY(
    SELECT ({queue}, {payload}, NULL, now() + '{delay} s', NULL, NULL, {load_priority}, NULL)
           ::graphile_worker.job_spec
    FROM {series}
))

-- name: load_priority
0

-- name: load_priority/priorities
i % {keys}
