SET IntervalStyle = postgres;

-- The defaults. A limit that is not set, and "forever", are NULL.
SELECT key, value FROM jsonb_each(queue_configure('mail')) ORDER BY key;

-- Every setting.
SELECT queue_configure('mail', lease => '30 s', max_attempts => 5, backoff => '2 s',
    max_backoff => '10 min', buckets => 4, keep_done => '1 hour', keep_results => '7 days',
    keep_dead => '1 month', dedupe_for => '15 min', concurrency => 10, worker_concurrency => 2,
    group_concurrency => 3, group_order => 'loose', rate_limit => 100, rate_period => '1 min'
) AS ignore \gset
\x on
SELECT * FROM queue_settings WHERE queue = 'mail';
\x off

-- Only what is given changes, and `reset` puts settings back to their defaults.
SELECT queue_configure('mail', max_attempts => 6, reset => '{lease, concurrency, keep_dead}')
       @> '{"max_attempts": 6, "concurrency": null, "buckets": 4}' AS reported;
SELECT lease, max_attempts, concurrency, keep_dead, buckets FROM queue_settings WHERE queue = 'mail';

-- Every setting can be reset.
SELECT queue_configure('mail', reset => '{lease, max_attempts, backoff, max_backoff, buckets,
    keep_done, keep_results, keep_dead, dedupe_for, concurrency, worker_concurrency,
    group_concurrency, group_order, rate_limit, rate_period}') - 'queue'
    = queue_configure('untouched') - 'queue' AS all_default;

-- A change holds for jobs that are already queued, unless it is rolled back.
SELECT queue_push('"early"', 'sms') AS id \gset
SELECT queue_configure('sms', max_attempts => 2, keep_done => '1 hour') AS ignore \gset
BEGIN;
SELECT queue_configure('sms', max_attempts => 9) AS ignore \gset
SELECT max_attempts FROM queue_claim('w', queue => 'sms');
ROLLBACK;
SELECT max_attempts, queue_ack(receipt) FROM queue_claim('w', queue => 'sms');
SELECT * FROM queue_result(:id);
