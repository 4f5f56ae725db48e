-- pgmq on logged, unpartitioned queues. An ack deletes, which is cheaper than archiving, and
-- a send uses the overload that the shorter ones forward to.

-- name: install
SELECT pgmq.create('bench'), pgmq.create('other')

-- name: handle_column
msg_id

-- name: payload_column
message

-- name: push
SELECT count(*) FROM pgmq.send_batch({queue}, :payloads::jsonb[], NULL, clock_timestamp())

-- name: push/one
SELECT pgmq.send({queue}, :payload::jsonb, NULL, clock_timestamp())

-- name: push/grouped
SELECT pgmq.send({queue}, :payload::jsonb, jsonb_build_object('x-pgmq-group', 'g' || :key),
                 clock_timestamp())

-- name: claim
SELECT {claimed} FROM pgmq.read({queue}, 3600, {batch})

-- name: claim/grouped
SELECT {claimed} FROM pgmq.{grouped_read}({queue}, 3600, {batch})

-- name: claim/waiting
SELECT {claimed} FROM pgmq.read_with_poll({queue}, 3600, {batch}, 60, {poll_ms})

-- name: setup/notifying
-- Unthrottled: by default, a push within 250 ms of the last notification sends none.
SELECT pgmq.enable_notify_insert({queue}, 0)

-- name: listen
LISTEN "pgmq.q_{queue_name}.INSERT"

-- name: ack
SELECT count(*) AS acked, {tally} FROM pgmq.delete({queue}, :handles::bigint[])

-- name: ack/one
SELECT pgmq.delete({queue}, :handles::bigint)::int AS acked, {tally}

-- name: ack_and_claim
SELECT {claimed}, {tally}, (SELECT count(*) FROM pgmq.delete({queue}, :handles::bigint[])) AS acked
FROM pgmq.read({queue}, 3600, {batch})

-- name: ack_and_claim/one
SELECT {claimed}, {tally}, pgmq.delete({queue}, :handles::bigint) AS acked
FROM pgmq.read({queue}, 3600, {batch})

-- name: census
SELECT count(*), count(*) FILTER (WHERE read_ct > 0)
FROM (SELECT read_ct FROM pgmq.q_bench UNION ALL SELECT read_ct FROM pgmq.q_other) AS messages

-- name: census/queues
SELECT sum(queue_length), sum(queue_length - queue_visible_length) FROM pgmq.metrics_all()

-- name: load
SELECT count(*)
FROM pgmq.send_batch({queue}, ARRAY(SELECT {payload}::jsonb FROM {series}), {delay})

-- name: setup/queues
SELECT pgmq.create('q' || i) FROM generate_series(0, {keys} - 1) AS i

-- name: load/queues
SELECT count(*) FROM {series}, pgmq.send('q' || i % {keys}, {payload}::jsonb)

-- name: setup/grouped
SELECT pgmq.create_fifo_index({queue})

-- name: load/grouped
SELECT count(*)
FROM {series},
     pgmq.send({queue}, {payload}::jsonb, jsonb_build_object('x-pgmq-group', 'g' || i % {keys}))
