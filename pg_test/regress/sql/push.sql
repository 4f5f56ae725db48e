-- A job is any JSON value. Its queue exists as soon as it is named.
SELECT queue_push('{"image": "foo.png"}') AS id \gset
\x on
SELECT queue, state, priority, payload, attempt, max_attempts, run_at = pushed_at AS due_at_once,
       worker, lease_until, finished_at, result, error, errors, bucket,
       reply_to, parent_id, dedupe_key, group_key, depends_on
FROM queue_jobs WHERE id = :id;
\x off

-- A job can be urgent, wait for a time, or have fewer attempts than its queue gives.
SELECT queue_push('"urgent"', queue => 'mail', priority => -5) AS ignore \gset
SELECT queue_push('"in an hour"', queue => 'mail', delay => '1 hour') AS ignore \gset
SELECT queue_push('"next century"', queue => 'mail', run_at => '2101-01-01') AS ignore \gset
SELECT queue_push('"overdue"', queue => 'mail', run_at => '2001-01-01') AS ignore \gset
SELECT queue_push('"one try"', queue => 'mail', max_attempts => 1) AS ignore \gset
SELECT payload, state, priority, max_attempts FROM queue_jobs WHERE queue = 'mail' ORDER BY id;

-- The depth is the number of ready jobs, counted no further than asked.
SELECT queue_depth('mail') AS mail, queue_depth('mail', at_most => 2) AS capped,
       queue_depth() AS "default", queue_depth('Mail') AS "Mail";

-- A batch is an array, one job an element. The ids come back in its order.
SELECT array_agg(id) AS ids
FROM queue_push_many('["a", null, [1, 2], 1.10]', 'parts', priority => 2, parent_id => :id) AS id \gset
SELECT array_position(:'ids'::bigint[], id) AS position, queue, priority, payload
FROM queue_jobs WHERE parent_id = :id ORDER BY id;
SELECT * FROM queue_push_many('[]');

-- A push is part of the caller's transaction.
BEGIN;
SELECT queue_push('"kept"', 'orders') AS ignore \gset
SAVEPOINT doubt;
SELECT queue_push('"undone"', 'orders') AS ignore \gset
ROLLBACK TO doubt;
COMMIT;
BEGIN;
SELECT queue_push('"undone too"', 'orders') AS ignore \gset
ROLLBACK;
SELECT payload FROM queue_jobs WHERE queue = 'orders';
