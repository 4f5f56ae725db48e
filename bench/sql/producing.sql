-- Jobs with options of their own, and topics, on queue_ext.sql.

-- name: send/payloads
SELECT count(*) FROM queue_push_many(%s::jsonb, {queue})

-- name: send/jobs
SELECT count(*) FROM queue_push_jobs(%s::jsonb)

-- name: only_parse
SELECT jsonb_array_length(%s::jsonb)

-- name: with_options
SELECT count(*) FILTER (WHERE state = 'scheduled' AND num_nulls(headers, timeout, expires_at) = 0),
       count(DISTINCT dedupe_key)
FROM queue_jobs

-- name: setup/topics
SELECT count(queue_subscribe(each ->> 0, each ->> 1))
FROM jsonb_array_elements('{subscriptions}') AS each

-- name: push/topics
SELECT count(*) FROM queue_publish('{topic}', :payload)

-- name: subscribed
SELECT count(*) FROM queue_subscriptions

-- name: delivered
SELECT jsonb_object_agg(queue, jobs)
FROM (SELECT queue, count(*) AS jobs FROM queue_jobs GROUP BY queue) AS queues
