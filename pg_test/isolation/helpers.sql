-- What the specs share. A job's payload is its name, so the output reads without ids or receipts.

SET check_function_bodies = off;

CREATE TABLE claims (seq serial, name text, id bigint, receipt text);

-- Every permutation starts with an extension of its own, and so with no jobs, settings or floors.
CREATE PROCEDURE start_afresh() LANGUAGE sql AS $$
    DELETE FROM claims;
    DROP EXTENSION IF EXISTS queue_ext;
    CREATE EXTENSION queue_ext;
$$;

-- Claims, remembers the receipts and lists the jobs: 'a b#2' is a's first attempt and b's second.
CREATE FUNCTION claim(worker text, n int = 10, queue text = 'default', lease interval = NULL,
                      wait interval = NULL, then_queues text[] = NULL)
RETURNS text LANGUAGE sql AS $$
    WITH got AS (
        SELECT c.payload #>> '{}' AS name, c.id, c.receipt, c.attempt, c.ordinality
        FROM queue_claim(worker, n, queue, lease, wait, then_queues) WITH ORDINALITY AS c
    ), remembered AS (
        INSERT INTO claims (name, id, receipt) SELECT name, id, receipt FROM got
    )
    SELECT coalesce(string_agg(concat(name, '#' || nullif(attempt, 1)), ' ' ORDER BY ordinality), 'nothing')
    FROM got
$$;

-- The receipt of the job's latest claim, or of the one that many claims before it.
CREATE FUNCTION receipt(job text, earlier int = 0) RETURNS text LANGUAGE sql AS $$
    SELECT receipt FROM claims WHERE name = job ORDER BY seq DESC OFFSET earlier LIMIT 1
$$;

CREATE FUNCTION id(job text) RETURNS bigint LANGUAGE sql AS $$
    SELECT id FROM queue_jobs WHERE payload = to_jsonb(job)
    UNION SELECT id FROM claims WHERE name = job
$$;

-- Pushes with one of the options that only queue_push_jobs has.
CREATE PROCEDURE push(job text, option text, value text, depends_on bigint[] = NULL) LANGUAGE sql AS $$
    SELECT FROM queue_push_jobs(jsonb_build_object('payload', job, option, value, 'depends_on', depends_on))
$$;

-- Pushes a batch in which each job's dedupe key is its first letter, and says which were added.
CREATE FUNCTION push_keyed(jobs text, on_duplicate text) RETURNS boolean[] LANGUAGE sql AS $$
    SELECT array_agg(added) FROM queue_push_jobs((
        SELECT jsonb_agg(jsonb_build_object('payload', job, 'dedupe_key', left(job, 1), 'on_duplicate', on_duplicate))
        FROM string_to_table(jobs, ' ') job))
$$;

-- The job's await of 'go'.
CREATE FUNCTION await(job text, timeout interval = NULL) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', status, value) FROM queue_await(receipt(job), 'go', timeout)
$$;

-- The status of each job's latest receipt.
CREATE FUNCTION heartbeat(VARIADIC jobs text[]) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(status, ' ') FROM queue_heartbeat(ARRAY(SELECT receipt(unnest(jobs))), '1 hour')
$$;

-- Returns once the clock has passed the timeout and the expiry of every job.
CREATE PROCEDURE outlive_jobs() LANGUAGE sql AS $$
    SELECT pg_sleep_until(max(greatest(started_at + timeout, expires_at))) FROM queue_jobs
$$;

-- Every stored job with its state. A reply is shown by the name of the job that it answers.
CREATE FUNCTION jobs() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(coalesce('re:' || (payload ->> 'payload'), payload #>> '{}') || '=' || state,
                               ' ' ORDER BY id), 'none')
    FROM queue_jobs
$$;

-- The gate stops a transaction inside COMMIT: after the extension has settled groups and dependencies,
-- but before anyone can see the result. That is when PostgreSQL empties the ON COMMIT DELETE ROWS
-- tables of a transaction that used one, for which it needs a lock that another session can hold.
CREATE PROCEDURE build_gate() LANGUAGE sql SET client_min_messages = warning AS $$
    CREATE TEMP TABLE IF NOT EXISTS gate () ON COMMIT DELETE ROWS
$$;

-- This transaction's COMMIT will stop at the gate that its session built.
CREATE PROCEDURE use_gate() LANGUAGE sql AS $$
    SELECT FROM gate
$$;

-- Shuts every session's gate until the calling transaction ends.
CREATE PROCEDURE shut_gates() LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT format('LOCK %s IN ACCESS SHARE MODE', string_agg(oid::regclass::text, ', '))
             FROM pg_class WHERE relname = 'gate');
END
$$;

-- Until the calling transaction ends, every claim stops between taking its snapshot and reading the
-- first job: this command changes nothing, but locks the claims' index and not its table. A claim
-- that still has to be planned would stop too early, so call warm_up() in its session first.
CREATE PROCEDURE stall_scans() LANGUAGE sql AS $$
    ALTER INDEX queue_ext.job_lane SET TABLESPACE pg_default
$$;

CREATE PROCEDURE warm_up() LANGUAGE sql AS $$
    SELECT queue_push('"warm-up"');
    SELECT queue_ack(receipt) FROM queue_claim('warm-up');
$$;
