-- A job is blocked until all that it depends on are done, in whichever queues.
SELECT queue_push('20', 'left') AS left, queue_push('22', 'right') AS right \gset
SELECT queue_push('"sum"', 'join', depends_on => ARRAY[:left, :right]) AS sum \gset
SELECT queue_ack(receipt, payload) FROM queue_claim('w', queue => 'left');
SELECT state FROM queue_result(:sum);

-- A dead dependency keeps it blocked until that is retried and done.
SELECT queue_fail(receipt, outcome => 'dead') FROM queue_claim('w', queue => 'right');
SELECT state FROM queue_result(:sum);
SELECT queue_retry(:right);
SELECT queue_ack(receipt, payload) FROM queue_claim('w', queue => 'right');
SELECT state FROM queue_result(:sum);

-- It can read their results.
SELECT sum(part.result::int)
FROM queue_claim('w', queue => 'join') JOIN queue_jobs AS job USING (id),
     unnest(job.depends_on) AS dependency, queue_result(dependency) AS part;

-- An id that is no longer stored counts as done. One that was never issued is refused.
SELECT queue_delete(:left);
SELECT queue_push('"late"', 'join', depends_on => ARRAY[:left]) AS late \gset
SELECT state FROM queue_result(:late);
\set VERBOSITY sqlstate
SELECT queue_push('"typo"', depends_on => '{999999999}');

-- Cancelling a job cancels what depends on it, and so on down.
SELECT queue_push('"build"') AS build \gset
SELECT queue_push('"test"', depends_on => ARRAY[:build]) AS test \gset
SELECT count(*) FROM queue_push_many('["deploy", "announce"]', depends_on => ARRAY[:test]);
SELECT queue_cancel(:test);
SELECT payload, state FROM queue_jobs WHERE queue = 'default' ORDER BY id;
