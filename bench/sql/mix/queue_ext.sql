-- queue_ext in the real mix. workers/mix/sql.mjs binds the parameters.

-- name: setup/mix
SELECT queue_configure(queue, lease => '{lease} s') FROM {every_queue};
SELECT queue_configure('{limited_queue}', concurrency => {limit})

-- name: push/mix
SELECT queue_push(:payload, :queue, :priority, run_at => :run_at, dedupe_key => :key,
                  group_key => :group)

-- name: claim/mix
SELECT receipt AS handle, payload FROM queue_claim('worker', :count, :queue, wait => '2 s')

-- name: ack/mix
SELECT queue_ack_many(:handles)

-- name: fail/mix
SELECT queue_fail(:handle, 'failed')

-- name: lock/mix
SELECT queue_extend(:handle, '{lease} s')

-- name: depth/mix
SELECT queue_depth(queue) FROM {every_queue}
