-- A tour of queue_ext. Run it in a scratch database:
--
--     psql -X -a -f tour.sql
--
-- \gset keeps the columns of a one-row result as psql variables, such as :'receipt'.

\set ON_ERROR_STOP on
CREATE EXTENSION IF NOT EXISTS queue_ext;

-- Push, claim, ack. A queue exists as soon as it is named.
SELECT queue_push('{"to": "a@example.com"}', queue => 'tour') AS job \gset
SELECT receipt FROM queue_claim('me', queue => 'tour') \gset
SELECT queue_ack(:'receipt', result => '{"sent": true}') AS first_ack;
SELECT queue_ack(:'receipt') AS second_ack;
SELECT state, result FROM queue_result(:job);

-- A worker's loop is one call, which acks what is done and claims what comes next.
SELECT queue_push_many('["this", "that"]', queue => 'tour');
SELECT receipt FROM queue_next('me', queue => 'tour') \gset
SELECT receipt, payload FROM queue_next('me', queue => 'tour', ack => ARRAY[:'receipt']) \gset
SELECT :'payload' AS came_next, count(*) AS left_over
FROM queue_next('me', queue => 'tour', ack => ARRAY[:'receipt']);

-- A push belongs to your transaction.
BEGIN;
SELECT queue_push('"never mind"', queue => 'tour');
ROLLBACK;
SELECT queue_depth(queue => 'tour') AS depth_after_rollback;

-- Lower priorities run first, and a delayed job is not handed out early.
SELECT queue_push_many('["one", "two"]', queue => 'tour');
SELECT queue_push('"urgent"', queue => 'tour', priority => -1);
SELECT queue_push('"tomorrow"', queue => 'tour', delay => '1 day');
SELECT jsonb_agg(payload) AS claim_order, array_agg(receipt) AS receipts
FROM queue_claim('me', 10, queue => 'tour') \gset
SELECT :'claim_order' AS claim_order, queue_ack_many(:'receipts') AS acked;

-- A job that fails is retried until it is out of attempts. Then it is dead, and can be revived.
SELECT queue_push('"flaky"', queue => 'tour', max_attempts => 2) AS job \gset
SELECT queue_fail(receipt, 'no answer', retry_in => '0') AS first_failure
FROM queue_claim('me', queue => 'tour');
SELECT queue_fail(receipt, 'still no answer') AS second_failure
FROM queue_claim('me', queue => 'tour');
SELECT state, attempt, error FROM queue_jobs WHERE id = :job;
SELECT queue_retry(:job) AS revived;

-- A claim is a lease. Renew it with a heartbeat, or hand the job back with its attempt unspent.
SELECT receipt FROM queue_claim('me', queue => 'tour', lease => '10 seconds') \gset
SELECT status AS heartbeat FROM queue_heartbeat(ARRAY[:'receipt'], '1 minute');
SELECT worker, running FROM queue_workers WHERE queue = 'tour';
SELECT queue_release(:'receipt') AS released;

-- The heartbeat also tells a worker when to stop.
SELECT receipt FROM queue_claim('me', queue => 'tour') \gset
SELECT queue_cancel(:job) AS cancelled;
SELECT status AS heartbeat FROM queue_heartbeat(ARRAY[:'receipt']);

-- A job pushed as JSON can have headers, a timeout for each attempt, and an expiry.
SELECT id AS job FROM queue_push_jobs('{"queue": "tour", "payload": "publish", "headers": {"user": 7},
                                        "timeout": "5 minutes", "expires_in": "1 day"}') \gset
SELECT receipt, headers FROM queue_next('me', queue => 'tour') \gset
SELECT :'headers' AS came_with;

-- Checkpoints outlive an attempt. A job that awaits a signal holds no worker until it comes.
SELECT queue_checkpoint(:'receipt', 'draft', '"written"');
SELECT status AS first_await FROM queue_await(:'receipt', 'approval', timeout => '1 hour');
SELECT queue_checkpoints(:job) AS progress;
SELECT queue_signal(:job, 'approval', '"go ahead"');
SELECT receipt FROM queue_next('me', queue => 'tour') \gset
SELECT value AS second_await FROM queue_await(:'receipt', 'approval');
SELECT queue_ack(:'receipt');

-- A publish pushes a job to each queue that has subscribed to the topic.
SELECT queue_subscribe(queue => 'tour', pattern => 'tour.user.*');
SELECT queue AS published_to FROM queue_publish('tour.user.created', '{"user": 7}');
SELECT headers->>'topic' AS topic, queue_ack(receipt) FROM queue_next('me', queue => 'tour');
SELECT queue_unsubscribe(queue => 'tour', pattern => 'tour.user.*') AS unsubscribed;

-- A dedupe key holds one job, and a reply tells another queue how a job ended.
SELECT queue_push('"reindex"', queue => 'tour', dedupe_key => 'k', reply_to => 'tour-replies') AS job \gset
SELECT queue_push('"reindex"', queue => 'tour', dedupe_key => 'k') = :job AS same_job;
SELECT queue_ack(receipt, '42') FROM queue_claim('me', queue => 'tour');
SELECT payload->'result' AS replied, queue_ack(receipt)
FROM queue_claim('me', queue => 'tour-replies', wait => '5 seconds');

-- The jobs of a group take turns, so asking for ten gets one.
SELECT queue_push_many('["create", "update"]', queue => 'tour', group_key => 'account-7');
SELECT payload AS first_turn, queue_ack(receipt) FROM queue_claim('me', 10, queue => 'tour');
SELECT payload AS second_turn, queue_ack(receipt) FROM queue_claim('me', 10, queue => 'tour');

-- A job can wait for others.
SELECT queue_push('"build"', queue => 'tour') AS build \gset
SELECT queue_push('"deploy"', queue => 'tour', depends_on => ARRAY[:build]) AS deploy \gset
SELECT state AS before_build FROM queue_result(:deploy);
SELECT queue_ack(receipt) FROM queue_claim('me', queue => 'tour');
SELECT state AS after_build FROM queue_result(:deploy);

-- A pause and a limit hold for every worker at once.
SELECT queue_push_many('[1, 2, 3]', queue => 'tour');
SELECT queue_pause(queue => 'tour');
SELECT count(*) AS claimed_while_paused FROM queue_claim('me', 10, queue => 'tour');
SELECT queue_resume(queue => 'tour');
SELECT jsonb_pretty(queue_configure(queue => 'tour', concurrency => 2));
SELECT count(*) AS claimed_under_limit FROM queue_claim('me', 10, queue => 'tour');

-- The server pushes scheduled jobs itself.
SELECT queue_schedule('tour-digest', '0 8 * * mon-fri', '"digest"', queue => 'tour',
                      timezone => 'Europe/Berlin') AS next_run;

-- Look around, then tidy up.
SELECT * FROM queue_stats WHERE queue = 'tour';
SELECT * FROM queue_health();
SELECT queue_unschedule('tour-digest') AS unscheduled;
SELECT queue_configure(queue => 'tour', reset => '{concurrency}')->'concurrency' AS concurrency;
SELECT queue_purge(queue => 'tour', state => 'all') AS purged;
