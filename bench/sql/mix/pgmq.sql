-- pgmq in the real mix. A lease is a visibility timeout, and a failure sets that to the backoff.

-- name: setup/mix
SELECT pgmq.create(queue) FROM {every_queue};
SELECT pgmq.create_fifo_index('{grouped_queue}')

-- name: push/mix
SELECT pgmq.send(:queue::text, :payload::jsonb,
                 nullif(jsonb_strip_nulls(jsonb_build_object('x-pgmq-group', :group::text)), '{}'),
                 coalesce(:run_at::timestamptz, clock_timestamp()))

-- name: claim/mix
SELECT msg_id AS handle, message AS payload FROM pgmq.read(:queue, {lease}, :count)

-- name: claim_grouped/mix
SELECT msg_id AS handle, message AS payload FROM pgmq.read_grouped_head(:queue, {lease}, :count)

-- name: ack/mix
SELECT count(*) FROM pgmq.delete(:queue::text, :handles::bigint[])

-- name: fail/mix
SELECT FROM pgmq.set_vt(:queue::text, :handle::bigint, :backoff::int)

-- name: lock/mix
SELECT FROM pgmq.set_vt(:queue::text, :handle::bigint, {lease})

-- name: depth/mix
SELECT (SELECT queue_visible_length FROM pgmq.metrics(queue)) FROM {every_queue}

-- name: census/mix
SELECT sum(queue_length), sum(queue_length - queue_visible_length) FROM pgmq.metrics_all()
