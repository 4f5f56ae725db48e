-- The jobs of a group take turns in id order, whatever their priority.
SELECT queue_push('"add"', group_key => 'foo.png', priority => 5) AS ignore \gset
SELECT queue_push('"del"', group_key => 'foo.png', priority => -5) AS ignore \gset
SELECT queue_push('"other group"', group_key => 'Foo.png') AS ignore \gset
SELECT queue_push('"other queue"', 'other', group_key => 'foo.png') AS ignore \gset
SELECT payload, state FROM queue_jobs ORDER BY id;
SELECT payload, group_key, queue_ack(receipt) FROM queue_claim('w', 10);
SELECT payload, group_key, queue_ack(receipt) FROM queue_claim('w', 10);

-- A job is due from when it gets its turn, so a large group does not hold up a small one.
SELECT count(*) FROM queue_push_many('["big 1", "big 2", "big 3"]', group_key => 'big');
SELECT count(*) FROM queue_push_many('["small 1", "small 2"]', group_key => 'small');
SELECT payload, queue_ack(receipt) FROM queue_claim('w');
SELECT payload, queue_ack(receipt) FROM queue_claim('w');
SELECT payload, queue_ack(receipt) FROM queue_claim('w');
SELECT payload, queue_ack(receipt) FROM queue_claim('w');
SELECT payload, queue_ack(receipt) FROM queue_claim('w');

-- Under strict order a job that is not due keeps its turn. Under loose order it stands aside.
SELECT queue_configure('loose', group_order => 'loose') AS ignore \gset
SELECT count(queue_push(to_jsonb(delay), queue, delay => delay::interval, group_key => 'g'))
FROM (VALUES ('strict', '1 hour'), ('strict', '0'), ('loose', '1 hour'), ('loose', '0')) AS job(queue, delay);
SELECT queue, payload AS delay, state FROM queue_jobs WHERE queue <> 'other' ORDER BY id;

-- A group may be allowed several turns at once.
SELECT queue_configure('tenants', group_concurrency => 2) AS ignore \gset
SELECT count(*) FROM queue_push_many('[1, 2, 3]', 'tenants', group_key => 'acme');
SELECT payload FROM queue_claim('w', 10, queue => 'tenants');
