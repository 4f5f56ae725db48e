-- The shop as it stands when its dashboard opens.

SELECT queue_configure('mail', backoff => '5 s', max_attempts => 3, keep_done => '2 min'),
       queue_configure('thumbnails', concurrency => 4, keep_done => '2 min'),
       queue_configure('webhooks', group_order => 'loose', group_concurrency => 2, max_attempts => 4,
                       backoff => '3 s'),
       queue_configure('reports', keep_done => '1 hour'),
       queue_configure_group('webhooks', 'tenant-1', rate_limit => 90, rate_period => '1 min'),
       queue_configure_group('webhooks', 'tenant-7', paused => true),
       queue_pause('exports');

SELECT queue_subscribe('mail', 'order.paid'), queue_subscribe('webhooks', 'order.#');

SELECT queue_schedule('stock-check', '20 seconds', '{"report": "stock"}', 'reports'),
       queue_schedule('daily-sales', '0 6 * * *', '{"report": "sales"}', 'reports', 'Europe/Berlin'),
       queue_schedule('newsletter', '0 9 * * tue', '{"template": "newsletter"}', 'mail', 'America/New_York');

SELECT queue_push(jsonb_build_object('table', name, 'format', 'csv'), 'exports', delay => '1 hour')
FROM unnest('{orders,customers,products}'::text[]) name;

-- A refund that waits for its approval, and two jobs that wait for the refund.
WITH refund AS (
    SELECT id FROM queue_push_jobs('{
        "queue": "refunds", "headers": {"request": "req-5f2c"}, "timeout": "1 min",
        "payload": {"order": 9007199254740993, "amount": 129.90, "currency": "EUR", "items": ["lamp", "bulb"]}}')
)
SELECT queue_push(payload::jsonb, queue, parent_id => id, depends_on => ARRAY[id])
FROM refund, (VALUES ('mail', '{"template": "refunded", "to": "customer7@example.com"}'),
                     ('reports', '{"report": "refunds"}')) followers (queue, payload);

-- Jobs that have died already.
SELECT queue_push(jsonb_build_object('template', 'receipt', 'to', format('customer%s@example.com', i)), 'mail')
FROM generate_series(1, 12) i;
SELECT queue_fail(receipt, outcome => 'dead',
                  error => CASE WHEN id % 4 = 0 THEN '552 mailbox is full' ELSE '550 no such user' END)
FROM queue_claim('mailer-1', 12, 'mail');

-- A week of history, since a new server has none. Only a demonstration should write to this table.
INSERT INTO queue_ext.history (
    queue, minute, pushed, claimed, done, retried, dead, ready, wait_p50, wait_p99, run_p50, run_p99)
SELECT queue, date_trunc('minute', now()) - ago * interval '1 minute',
       pushed, done * (1 + failing), done, done * failing, (random() < failing)::int, backlog,
       wait * interval '1 s', wait * (2 + random()) * interval '1 s',
       run * (0.9 + 0.2 * random()) * interval '1 s', run * (1.6 + 0.5 * random()) * interval '1 s'
FROM (VALUES ('mail', 480, 0.3, 0.05), ('thumbnails', 190, 1.1, 0.01), ('webhooks', 290, 0.45, 0.08),
             ('reports', 3, 6, 0)) queues (queue, usual, run, failing),
     generate_series(0, 7 * 24 * 60) ago,
     -- Days and nights, and a rush that the workers took a while to catch up with.
     LATERAL (SELECT usual * (0.75 + 0.25 * cos(ago * pi() / 720)) * (0.93 + 0.14 * random())
                     * CASE ago WHEN 0 THEN extract(second FROM now()) / 60 ELSE 1 END,
                     (ago - 34 + length(queue) * 2) / 4.0) load (steady, rush),
     LATERAL (SELECT steady * (1 + 1.2 * exp(-least(rush ^ 2, 50))),
                     steady * (1 + 0.6 * exp(-least((rush + 1) ^ 2 / 4, 50))),
                     steady * 2 * exp(-least((rush + 1) ^ 2 / 2, 50))) flow (pushed, done, backlog),
     LATERAL (SELECT 0.02 + 60 * backlog / (done + 1)) waiting (wait);
