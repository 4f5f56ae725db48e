# Limits are set, changed and reset on a busy queue. A change holds from its commit on, and counts the
# jobs that were running before it.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push_many('["a", "b", "c", "d", "e", "f"]'); }

session admin
step a_begin      { BEGIN; }
step a_limit_1    { SELECT FROM queue_configure('default', concurrency => 1); }
step a_limit_3    { SELECT FROM queue_configure('default', concurrency => 3); }
step a_per_worker { SELECT FROM queue_configure('default', worker_concurrency => 2); }
step a_reset      { SELECT FROM queue_configure('default', reset => ARRAY['concurrency']); }
step a_pause      { SELECT FROM queue_pause('default'); }
step a_resume     { SELECT FROM queue_resume('default'); }
step a_claim      { SELECT claim('a', 1); }
step a_commit     { COMMIT; }
step a_rollback   { ROLLBACK; }

session busy
step b_begin     { BEGIN; }
step b_claim_one { SELECT claim('w', 1); }
step b_claim_two { SELECT claim('w', 2); }
step b_ack_a     { SELECT queue_ack(receipt('a')); }
step b_ack_b     { SELECT queue_ack(receipt('b')); }
step b_attempts  { SELECT FROM queue_configure('default', max_attempts => 5); }
step b_commit    { COMMIT; }
step b_rollback  { ROLLBACK; }

session worker
step w_claim_one { SELECT claim('w', 1); }
step w_claim     { SELECT claim('w'); }
step settings    { SELECT max_attempts, concurrency FROM queue_settings WHERE queue = 'default'; }

# Set while jobs run, are being claimed or are being acked.
permutation b_claim_two a_limit_3 w_claim b_ack_a w_claim
permutation b_claim_two a_per_worker w_claim b_ack_a w_claim
permutation b_begin b_claim_two a_limit_3 w_claim b_commit w_claim
permutation b_begin b_claim_two a_limit_3 b_commit w_claim
permutation b_begin b_claim_two a_limit_3 b_rollback w_claim
permutation b_claim_two b_begin b_ack_a a_limit_3 b_commit w_claim

# The first claim under the limit is undone, or is made by the transaction that sets the limit.
permutation w_claim_one a_limit_3 b_begin b_claim_two b_rollback w_claim
permutation a_begin a_limit_3 a_claim b_claim_two a_commit w_claim

# That first claim follows acks in its own transaction. Their jobs count until they commit.
permutation b_claim_two a_limit_3 b_begin b_ack_a b_ack_b b_claim_one w_claim b_rollback w_claim

# Claims and acks go on while the change is open, and it counts what they leave running.
permutation a_begin a_limit_3 b_claim_two a_commit w_claim
permutation b_claim_two a_begin a_limit_3 b_ack_a a_commit w_claim
permutation a_begin a_limit_1 b_claim_two a_rollback w_claim

# Lowered below what runs, raised, reset, and set again after jobs came and went without it.
permutation a_limit_3 b_claim_two a_limit_1 b_ack_a w_claim b_ack_b w_claim
permutation a_limit_1 w_claim a_begin a_limit_3 w_claim a_commit w_claim
permutation a_limit_1 w_claim a_begin a_reset w_claim a_commit w_claim
permutation a_limit_3 b_claim_two a_reset b_ack_a b_ack_b w_claim_one a_limit_3 w_claim

# A transaction that began earlier obeys the change too.
permutation b_begin b_claim_two a_pause b_claim_two b_ack_a a_resume b_claim_two b_commit
permutation a_begin a_pause w_claim_one a_commit w_claim a_begin a_resume w_claim a_commit w_claim

# Two changes of one queue's settings take turns, and both hold.
permutation a_begin a_limit_3 b_attempts a_commit settings
permutation a_limit_1 a_begin a_limit_3 b_attempts a_commit settings
