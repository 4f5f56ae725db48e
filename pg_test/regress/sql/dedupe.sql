-- While a job with the key is unfinished, a push adds nothing and returns that job's id.
SELECT queue_push('"first"', dedupe_key => 'report') AS id \gset
SELECT queue_push('"second"', priority => 9, dedupe_key => 'report') = :id AS same_job;

-- A key is case-sensitive and belongs to one queue.
SELECT queue_push('"other case"', dedupe_key => 'Report') = :id AS same_job;
SELECT queue_push('"other queue"', 'other', dedupe_key => 'report') = :id AS same_job;
SELECT queue, dedupe_key, payload, priority FROM queue_jobs ORDER BY id;

-- When the job is done, its key is free.
SELECT payload, queue_ack(receipt, '1') FROM queue_claim('w');
SELECT queue_push('"third"', dedupe_key => 'report') = :id AS same_job;

-- Debounce: each push replaces the payload, priority and due time of the waiting job.
SELECT queue_push('"draft 1"', 'index', dedupe_key => 'page', on_duplicate => 'replace') AS id \gset
SELECT queue_push('"draft 2"', 'index', priority => 3, delay => '1 hour',
                  dedupe_key => 'page', on_duplicate => 'replace') = :id AS same_job;
SELECT payload, priority, state FROM queue_jobs WHERE queue = 'index';
SELECT queue_push('"draft 3"', 'index', dedupe_key => 'page', on_duplicate => 'replace') = :id AS same_job;
SELECT payload, priority FROM queue_claim('w', queue => 'index');

-- A running job has read its payload, so a new job is added and takes over the key.
SELECT queue_push('"draft 4"', 'index', dedupe_key => 'page', on_duplicate => 'replace') AS new \gset
SELECT queue_push('"dropped"', 'index', dedupe_key => 'page') = :new AS same_job;
SELECT payload, state FROM queue_jobs WHERE queue = 'index' ORDER BY id;

-- With dedupe_for, a done job goes on answering: a cache in front of the work.
SELECT queue_configure('dns', dedupe_for => '15 min') AS ignore \gset
SELECT * FROM queue_result(queue_push('"192.0.2.1"', 'dns', dedupe_key => '192.0.2.1'));
SELECT queue_ack(receipt, '"host.example"') FROM queue_claim('w', queue => 'dns');
SELECT * FROM queue_result(queue_push('"192.0.2.1"', 'dns', dedupe_key => '192.0.2.1'));
SELECT queue_depth('dns');
