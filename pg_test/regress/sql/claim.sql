-- Jobs come out by priority, then due time, then id.
SELECT queue_push('"5th: low priority"', priority => 1, run_at => '2001-01-01') AS ignore \gset
SELECT count(*) FROM queue_push_many('["3rd: same time", "4th: same time"]');
SELECT queue_push('"2nd: overdue"', run_at => '2020-01-01') AS ignore \gset
SELECT queue_push('"1st: urgent"', priority => -1) AS ignore \gset
SELECT queue_push('"not due"', priority => -9, delay => '1 hour') AS ignore \gset
SELECT payload, attempt, max_attempts, queue, priority, group_key FROM queue_claim('worker-1');
SELECT payload FROM queue_claim('worker-1', 0);
SELECT payload FROM queue_claim('worker-2', 10);
SELECT payload FROM queue_claim('worker-2', 10);

-- A claim lasts for the queue's lease unless it names its own.
SELECT count(*) FROM queue_push_many('[1, 2]', 'video');
SELECT round(extract(epoch FROM lease_until - now()) / 60) AS minutes
FROM queue_claim('worker-1', queue => 'video');
SELECT round(extract(epoch FROM lease_until - now()) / 60) AS minutes
FROM queue_claim('worker-1', queue => 'video', lease => '2 hours');

-- Who is doing what.
SELECT worker, queue, running,
       round(extract(epoch FROM next_lease_end - now()) / 60) AS minutes_left
FROM queue_workers ORDER BY worker, queue;

-- then_queues fills the batch from further queues, in that order, each under its own settings.
SELECT queue_configure('bronze', lease => '1 hour', max_attempts => 3) AS ignore \gset
SELECT count(*) FROM queue_push_many('[1, 2]', 'bronze', priority => -1);
SELECT count(*) FROM queue_push_many('[1, 2]', 'silver');
SELECT count(*) FROM queue_push_many('[1]', 'gold', priority => 1);
SELECT queue, payload, max_attempts, round(extract(epoch FROM lease_until - now()) / 60) AS minutes
FROM queue_claim('worker-3', 4, queue => 'gold', then_queues => '{silver, unheard of, bronze}');
