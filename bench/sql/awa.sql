-- awa. Its claims and its maintenance are driven by its runtime, so it runs only under its own
-- workers; see workers/awa_worker.py.

-- name: install

-- name: census
-- From its ledgers, since the view awa.jobs takes minutes over some ten thousand finished jobs.
-- A job is running from its claim's record until the record that closes it.
WITH lanes AS MATERIALIZED (
    SELECT queue, priority, enqueue_shard, awa.sequence_next_value(seq_name) AS next_claim
    FROM awa.queue_claim_heads
), counts AS (
    SELECT (SELECT count(*) FROM awa.ready_entries JOIN lanes USING (queue, priority, enqueue_shard)
            WHERE lane_seq >= next_claim)
         + (SELECT count(*) FROM awa.deferred_jobs)
         + (SELECT count(*) FROM awa.done_entries WHERE state <> 'completed') AS unclaimed,
           (SELECT count(*) FROM awa.lease_claims)
         + (SELECT coalesce(sum(claimed_count), 0) FROM awa.lease_claim_batches)
         - (SELECT count(*) FROM awa.lease_claim_closures)
         - (SELECT coalesce(sum(closed_count), 0) FROM awa.lease_claim_closure_batches) AS claimed
)
SELECT unclaimed + claimed, claimed FROM counts
