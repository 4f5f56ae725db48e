-- At most three jobs run at once, and two for any one worker.
SELECT queue_configure('default', concurrency => 3, worker_concurrency => 2) AS ignore \gset
SELECT count(*) FROM queue_push_many('[1, 2, 3, 4, 5, 6]');
SELECT count(*), min(receipt) AS receipt FROM queue_claim('w1', 10) \gset
SELECT count(*) FROM queue_claim('w1', 10);
SELECT count(*) FROM queue_claim('w2', 10);
SELECT worker, running FROM queue_workers ORDER BY worker;

-- An ack frees a slot, and so does a higher limit.
SELECT queue_ack(:'receipt');
SELECT count(*) FROM queue_claim('w3', 10);
SELECT queue_configure('default', concurrency => 4) AS ignore \gset
SELECT count(*) FROM queue_claim('w4', 10);

-- A rate limit counts claims, so an ack frees nothing.
SELECT queue_configure('api', rate_limit => 2, rate_period => '1 hour') AS ignore \gset
SELECT count(*) FROM queue_push_many('[1, 2, 3]', 'api');
SELECT payload, queue_ack(receipt) FROM queue_claim('w', 10, queue => 'api');
SELECT count(*) FROM queue_claim('w', 10, queue => 'api');

-- A paused queue hands nothing out. Pushes and acks go on.
SELECT queue_push('"before"', 'mail') AS ignore \gset
SELECT receipt FROM queue_claim('w', queue => 'mail') \gset
SELECT queue_pause('mail');
SELECT queue_push('"during"', 'mail') AS ignore \gset
SELECT queue_ack(:'receipt');
SELECT ready, paused FROM queue_stats WHERE queue = 'mail';

-- A claim passes over queues that are paused or at a limit.
SELECT queue_push('"free"', 'spare') AS ignore \gset
SELECT queue, payload FROM queue_claim('w', 10, 'mail', then_queues => '{default, api, spare}');

SELECT queue_resume('mail');
SELECT queue_configure('api', reset => '{rate_limit}') AS ignore \gset
SELECT queue, payload FROM queue_claim('w', 10, 'mail', then_queues => '{default, api, spare}');
