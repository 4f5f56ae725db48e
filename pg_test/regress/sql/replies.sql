-- However a job ends, the same transaction pushes its outcome to the queue in reply_to.
SELECT min(id) AS first
FROM queue_push_many('["answered", "acked", "failing", "unwanted"]', 'calls',
                     max_attempts => 2, reply_to => 'responses') AS id \gset
SELECT queue_ack(receipt, '{"status": 200}') FROM queue_claim('w', queue => 'calls');
SELECT queue_ack_many(array_agg(receipt)) FROM queue_claim('w', queue => 'calls');
SELECT queue_cancel(id) FROM queue_jobs WHERE payload = '"unwanted"';

-- A retry is not an end.
SELECT queue_fail(receipt, 'busy', retry_in => '0') FROM queue_claim('w', queue => 'calls');
SELECT queue_depth('responses');
SELECT queue_fail(receipt, 'no answer') FROM queue_claim('w', queue => 'calls');

SELECT (payload->'id')::bigint - :first AS nth, payload - 'id' AS reply, queue_ack(receipt)
FROM queue_claim('handler', 10, queue => 'responses');

-- An ack that rolls back sends nothing, and neither does a delete.
SELECT queue_push('"deleted"', 'calls', reply_to => 'responses') AS id \gset
BEGIN;
SELECT queue_ack(receipt) FROM queue_claim('w', queue => 'calls');
ROLLBACK;
SELECT queue_delete(:id);
SELECT queue_depth('responses');
