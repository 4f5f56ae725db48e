-- queue_ext with its default settings. Only what counts rows or steps, and the pieces for watching,
-- reach past the public API.

-- name: install
CREATE EXTENSION queue_ext

-- name: version
SELECT extversion FROM pg_extension WHERE extname = 'queue_ext'

-- name: handle_column
receipt

-- name: push
SELECT count(*) FROM queue_push_many(:payloads, {queue})

-- name: push/one
SELECT queue_push(:payload, {queue}, {priority})

-- name: push/grouped
SELECT queue_push(:payload, {queue}, group_key => 'g' || :key)

-- name: claim
SELECT {claimed} FROM queue_claim('worker', {batch}, {queue}, lease => '1 hour')

-- name: claim/waiting
SELECT {claimed} FROM queue_claim('worker', {batch}, {queue}, lease => '1 hour', wait => '60 s')

-- name: claim/wide
-- Waits on {width} queues that no other connection uses.
SELECT {claimed}
FROM queue_claim('worker', 1, 'w' || pg_backend_pid(), wait => '60 s', then_queues => ARRAY(
    SELECT concat('w', pg_backend_pid(), '_', i) FROM generate_series(2, {width}) AS i
))

-- name: ack
SELECT queue_ack_many(:handles) AS acked, {tally}

-- name: ack/one
SELECT queue_ack(:handles)::int AS acked, {tally}

-- name: ack_and_claim
SELECT {claimed}, {tally}
FROM queue_next('worker', {batch}, {queue}, :handles, lease => '1 hour', if_stale => 'error')

-- name: handles/next
array_agg(receipt)

-- name: handles/lean_next
ARRAY[receipt]

-- name: no_handles/next
{}

-- name: census
SELECT count(*), count(*) FILTER (WHERE state = 'running') FROM queue_jobs

-- name: many
(SELECT jsonb_agg({payload}::jsonb) FROM {series})

-- name: load
SELECT count(*) FROM queue_push_many({many}, {queue}, delay => '{delay} s')

-- name: load/queues
SELECT count(queue_push({payload}, 'q' || i % {keys})) FROM {series}

-- name: load/priorities
SELECT count(queue_push({payload}, {queue}, i % {keys})) FROM {series}

-- name: load/grouped
SELECT count(queue_push({payload}, {queue}, group_key => 'g' || i % {keys})) FROM {series}

-- name: load/one_group
SELECT count(*) FROM queue_push_many({many}, {queue}, group_key => 'busy')

-- name: load/deduped
SELECT count(queue_push({payload}, {queue}, dedupe_key => 'k' || i)) FROM {series}

-- name: load/fan_in
-- Every {width} jobs get one more, in the queue "joins", that depends on them all.
SELECT count(queue_push({payload}, 'joins', depends_on => ids))
FROM (
    SELECT array_agg(id) AS ids
    FROM queue_push_many({many}, {queue}) WITH ORDINALITY AS pushed (id, place)
    GROUP BY (place - 1) / {width}
) AS fans

-- name: joins
SELECT count(*) FILTER (WHERE state = 'blocked'), count(*) FILTER (WHERE state = 'ready')
FROM queue_jobs WHERE queue = 'joins'

-- name: setup/upsert
CREATE TABLE bench.latest (key text PRIMARY KEY, payload jsonb NOT NULL)

-- name: rewrite_often
DO $$ BEGIN FOR i IN 1..{count} LOOP {rewrite}; END LOOP; END $$

-- name: rewrite/replace
PERFORM queue_push(to_jsonb(i), {queue}, dedupe_key => 'key', on_duplicate => 'replace')

-- name: rewrite/upsert
INSERT INTO bench.latest VALUES ('key', to_jsonb(i))
ON CONFLICT (key) DO UPDATE SET payload = excluded.payload

-- name: last_written/replace
SELECT payload FROM queue_jobs

-- name: last_written/upsert
SELECT payload FROM bench.latest

-- name: setup/limited
SELECT queue_configure('{limited_queue}', concurrency => {limit})

-- name: setup/superuser
CREATE ROLE team LOGIN SUPERUSER

-- name: setup/granted
CREATE ROLE team LOGIN;
SELECT queue_grant_on('team', 'work', queues)
FROM unnest(ARRAY['mail', 'billing.*', 'audit.*', '{granted}']) AS queues

-- name: setup/buckets
SELECT queue_configure({queue}, buckets => {buckets})

-- name: setup/schedules
-- Each fires once a year, half a year from now.
SELECT count(queue_schedule('s' || i, concat_ws(' ', i % 60, i % 24, 1 + i % 28, month, '*'), '{}'))
FROM generate_series(1, {schedules}) AS i, extract(month FROM now() + '6 months') AS month

-- name: handle_type
text

-- name: churn_round
PERFORM queue_push({payload}, {queue});
SELECT receipt INTO STRICT handle FROM queue_claim('worker', 1, {queue});
PERFORM queue_ack(handle, if_stale => 'error')

-- name: shared_memory
SELECT sum(allocated_size) FROM pg_shmem_allocations WHERE name ILIKE '%queue_ext%'

-- name: stats
SELECT * FROM queue_stats

-- name: summary
SELECT * FROM queue_summary

-- name: is_surveyed
SELECT count(*) > 0 FROM queue_ext.survey WHERE stage = 'f' AND began_at > now() - interval '45 s'

-- name: forget_survey
DELETE FROM queue_ext.survey

-- name: setup/observed
-- Three times {some} jobs: dead, scheduled and in groups. Then schedules, an hour's history of each
-- queue, and a week's of the first.
SELECT count(queue_push({payload}, 'q' || i % {keys})) FROM generate_series(1, {some}) i;
SELECT count(queue_fail(receipt, 'error ' || id % 20, outcome => 'dead'))
FROM generate_series(0, {some} / 25 - 1) i, queue_claim('w', 25, 'q' || i % {keys});
SELECT count(queue_push({payload}, 'q' || i % {keys}, delay => '1 day')) FROM generate_series(1, {some}) i;
SELECT count(queue_push({payload}, 'q' || i % {keys}, group_key => 'g' || i / {keys} % 10))
FROM generate_series(1, {some}) i;
SELECT count(queue_schedule('s' || i, '0 0 29 2 *', '1')) FROM generate_series(1, 1000) i;
INSERT INTO queue_ext.history
SELECT date_trunc('minute', now()) - ago * interval '1 minute', 9, 9, 9, 1, 0, 50, '1 s', '2 s', '1 s', '2 s', 'q' || i
FROM generate_series(0, {keys} - 1) i, generate_series(2, CASE i WHEN 0 THEN 10000 ELSE 60 END) ago

-- name: claim/observed
SELECT count(*) FROM generate_series(0, {batch} / 10 - 1) i, queue_claim('w' || i, 10, 'q' || i % {keys}, '1 day')

-- name: stored_steps
-- An ack removes its job's checkpoints, so the server's statistics are asked.
SELECT pg_stat_get_tuples_inserted('queue_ext.checkpoint'::regclass)

-- name: count_jobs
SELECT count(*) FROM queue_ext.job
