# a's expiry races its claim. The one that comes first counts, and neither waits for the other.

setup { CALL start_afresh(); }
setup { CALL push('a', 'expires_in', '2 seconds'); }

session worker
step w_begin    { BEGIN; }
step w_claim    { SELECT claim('w'); }
step w_ack      { SELECT queue_ack(receipt('a')); }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }

session operator
step outlive    { CALL outlive_jobs(); }
step o_begin    { BEGIN; }
step o_expire   { SELECT FROM queue_maintain(); }
step o_claim    { SELECT claim('o'); }
step o_rollback { ROLLBACK; }
step jobs       { SELECT jobs(); }

# A claim that was in time runs to its end, though it commits late.
permutation w_begin w_claim outlive o_expire w_commit o_expire jobs w_ack jobs

# If it rolls back, nobody else gets the job.
permutation w_begin w_claim outlive o_expire w_rollback o_claim o_expire jobs

# Nor does a transaction that began in time, whether the cancel is under way or undone.
permutation w_begin outlive o_begin o_expire w_claim o_rollback w_claim w_commit o_expire jobs
