-- A failed job backs off, and is dead once its attempts are spent.
SELECT queue_configure('default', max_attempts => 3, backoff => '10 min') AS ignore \gset
SELECT queue_push('"flaky"') AS id \gset
SELECT attempt, queue_fail(receipt, 'timeout') FROM queue_claim('w1');
SELECT state, error, run_at - now() BETWEEN '7 min' AND '10 min' AS backing_off FROM queue_jobs;

-- An operator can cut the wait short, and a worker can choose it.
SELECT queue_retry(:id);
SELECT attempt, queue_fail(receipt, 'refused', retry_in => '0') FROM queue_claim('w2');
SELECT attempt, queue_fail(receipt, 'still down') FROM queue_claim('w3');
SELECT * FROM queue_result(:id);
SELECT entry - 'at' AS entry, (entry->>'at')::timestamptz BETWEEN pushed_at AND now() AS dated
FROM queue_jobs, jsonb_array_elements(errors) AS entry;
SELECT payload FROM queue_claim('w1');

-- A dead job can be given fresh attempts.
SELECT queue_retry(:id);
SELECT state, attempt, finished_at FROM queue_jobs;

-- A worker gives up at once on a job that can never succeed.
SELECT attempt, max_attempts, queue_fail(receipt, 'no such user', outcome => 'dead')
FROM queue_claim('w1');
SELECT state, error, finished_at IS NOT NULL AS finished FROM queue_jobs;
