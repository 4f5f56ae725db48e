-- Each setting takes its default if $17 names it, else the value given, else stays.
UPDATE queue_ext.setting s
SET (lease, max_attempts, backoff, max_backoff, buckets, keep_done, keep_results, keep_dead,
     dedupe_for, concurrency, worker_concurrency, group_concurrency, group_order, rate_limit,
     rate_period, first_slot) = (
    SELECT new.*,
           CASE WHEN new.concurrency IS NOT NULL OR new.worker_concurrency IS NOT NULL
                THEN coalesce(s.first_slot, nextval('queue_ext.limit_seq')) END
    FROM (
        SELECT CASE WHEN 'lease' = ANY ($17) THEN d.lease ELSE coalesce($2, s.lease) END,
               CASE WHEN 'max_attempts' = ANY ($17) THEN d.max_attempts ELSE coalesce($3, s.max_attempts) END,
               CASE WHEN 'backoff' = ANY ($17) THEN d.backoff ELSE coalesce($4, s.backoff) END,
               CASE WHEN 'max_backoff' = ANY ($17) THEN d.max_backoff ELSE coalesce($5, s.max_backoff) END,
               CASE WHEN 'buckets' = ANY ($17) THEN d.buckets ELSE coalesce($6, s.buckets) END,
               CASE WHEN 'keep_done' = ANY ($17) THEN d.keep_done ELSE coalesce($7, s.keep_done) END,
               CASE WHEN 'keep_results' = ANY ($17) THEN d.keep_results ELSE coalesce($8, s.keep_results) END,
               CASE WHEN 'keep_dead' = ANY ($17) THEN d.keep_dead ELSE coalesce($9, s.keep_dead) END,
               CASE WHEN 'dedupe_for' = ANY ($17) THEN d.dedupe_for ELSE coalesce($10, s.dedupe_for) END,
               CASE WHEN 'concurrency' = ANY ($17) THEN d.concurrency
                    ELSE coalesce($11, s.concurrency) END AS concurrency,
               CASE WHEN 'worker_concurrency' = ANY ($17) THEN d.worker_concurrency
                    ELSE coalesce($12, s.worker_concurrency) END AS worker_concurrency,
               CASE WHEN 'group_concurrency' = ANY ($17) THEN d.group_concurrency
                    ELSE coalesce($13, s.group_concurrency) END,
               CASE WHEN 'group_order' = ANY ($17) THEN d.group_order ELSE coalesce($14, s.group_order) END,
               CASE WHEN 'rate_limit' = ANY ($17) THEN d.rate_limit ELSE coalesce($15, s.rate_limit) END,
               CASE WHEN 'rate_period' = ANY ($17) THEN d.rate_period ELSE coalesce($16, s.rate_period) END
        FROM queue_ext.setting d
        WHERE d.queue = ''
    ) new
)
WHERE s.queue = $1
RETURNING to_jsonb(s) - 'first_slot'
