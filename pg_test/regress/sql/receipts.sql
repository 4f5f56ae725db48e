-- An ack deletes the job, and uses up the receipt.
SELECT queue_push('"plain"') AS id \gset
SELECT receipt FROM queue_claim('w') \gset
SELECT * FROM queue_result(:id);
SELECT queue_ack(:'receipt');
SELECT * FROM queue_result(:id);
SELECT queue_ack(:'receipt') AS ack, queue_fail(:'receipt') AS fail,
       queue_extend(:'receipt', '1 min') AS extend, queue_release(:'receipt') AS release;

-- A worker that must not work twice asks for an error, which undoes its own writes too.
CREATE TABLE payments (amount int);
\set VERBOSITY sqlstate
BEGIN;
INSERT INTO payments VALUES (100);
SELECT queue_ack(:'receipt', if_stale => 'error');
COMMIT;
TABLE payments;

-- A job's id is not its receipt.
SELECT queue_ack(:'id');

-- A job acked with a result is kept, so that the result can be read.
SELECT queue_push('"6 * 7"') AS id \gset
SELECT queue_ack(receipt, result => '42') FROM queue_claim('w');
SELECT * FROM queue_result(:id);

-- A batch ack counts the receipts that held. With 'error' it is all or nothing.
SELECT count(*) FROM queue_push_many('[1, 2, 3]');
SELECT array_agg(receipt) AS receipts FROM queue_claim('w', 3) \gset
SELECT queue_ack_many(:'receipts'::text[] || :'receipt'::text, if_stale => 'error');
SELECT queue_ack_many(:'receipts'::text[] || :'receipt'::text || :'receipts'::text[]);
SELECT queue_ack_many(array_agg(receipt)) AS nothing_claimed FROM queue_claim('w', 3);

-- A release hands the job back with its attempt unspent, at once or after a delay.
SELECT queue_push('"not now"') AS id \gset
SELECT attempt, queue_release(receipt) FROM queue_claim('w');
SELECT attempt, queue_release(receipt, delay => '1 hour') FROM queue_claim('w');
SELECT state, attempt, lease_until, errors FROM queue_jobs WHERE id = :id;

-- A restarted worker gives up what it held before its crash, in every queue.
SELECT queue_push('"again"', 'a') AS ignore \gset
SELECT queue_push('"no attempt left"', 'b', max_attempts => 1) AS ignore \gset
SELECT queue_push('"not its job"', 'c') AS ignore \gset
SELECT array_agg(receipt) AS receipts FROM queue_claim('crashed', 2, 'a', then_queues => '{b}') \gset
SELECT payload FROM queue_claim('healthy', queue => 'c');
SELECT queue_expire_worker('crashed');
SELECT queue_expire_worker('crashed') AS again, queue_ack_many(:'receipts') AS receipts_held;
SELECT payload, state, attempt, errors->0->>'worker' AS lost_by
FROM queue_jobs WHERE queue <> 'default' ORDER BY id;
