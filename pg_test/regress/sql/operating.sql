-- One job in each state, with that state as its payload.
SELECT queue_push('"done"') AS ignore \gset
SELECT queue_ack(receipt, '1') AS ignore FROM queue_claim('w') \gset
SELECT queue_push('"dead"') AS ignore \gset
SELECT queue_fail(receipt, outcome => 'dead') AS ignore FROM queue_claim('w') \gset
SELECT queue_cancel(queue_push('"cancelled"')) AS ignore \gset
SELECT queue_push('"running"', group_key => 'g') AS ignore \gset
SELECT receipt FROM queue_claim('w') \gset
SELECT queue_push('"blocked"', group_key => 'g') AS ignore \gset
SELECT queue_push('"ready"') AS ignore \gset
SELECT queue_push('"scheduled"', delay => '1 hour') AS ignore \gset
SELECT payload, state, finished_at IS NOT NULL AS finished FROM queue_jobs ORDER BY id;
SELECT queue, scheduled, blocked, ready, running, done, dead, cancelled, paused FROM queue_stats;

-- A retry revives a dead or cancelled job, and makes a scheduled one due.
BEGIN;
SELECT payload FROM queue_jobs WHERE queue_retry(id) ORDER BY id;
SELECT payload, state FROM queue_jobs ORDER BY id;
ROLLBACK;

-- Any unfinished job can be cancelled. A running one's receipt goes stale.
BEGIN;
SELECT payload FROM queue_jobs WHERE queue_cancel(id) ORDER BY id;
SELECT payload, state FROM queue_jobs ORDER BY id;
SELECT queue_ack(:'receipt');
ROLLBACK;

-- Any job can be deleted.
BEGIN;
SELECT count(*) FROM queue_jobs WHERE queue_delete(id);
SELECT count(*), queue_ack(:'receipt') FROM queue_jobs;
ROLLBACK;
SELECT queue_retry(999999), queue_cancel(999999), queue_delete(999999);

-- A purge takes one state or all, of one queue.
SELECT queue_push('"bystander"', 'other') AS ignore \gset
BEGIN;
SELECT state, queue_purge('default', state)
FROM unnest('{scheduled, blocked, ready, running, done, dead, cancelled, all}'::text[]) AS state;
ROLLBACK;
SELECT queue_purge('default', 'all');
SELECT queue, payload FROM queue_jobs;
