# Who has the turn in a group of a, b and c, through retries, lease ends, rollbacks, cancels and deletes.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push_many('["a", "b", "c"]', group_key => 'g', max_attempts => 2); }

session worker
step w_begin     { BEGIN; }
step w_claim     { SELECT claim('w'); }
step w_ack_a     { SELECT queue_ack(receipt('a')); }
step w_back_off  { SELECT queue_fail(receipt('a'), retry_in => '1 hour'); }
step w_give_up   { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step w_release   { SELECT queue_release(receipt('a')); }
step w_end_lease { SELECT queue_extend(receipt('a'), '1 microsecond'); }
step w_retry_a   { SELECT queue_retry(id('a')); }
step w_commit    { COMMIT; }
step w_rollback  { ROLLBACK; }

session other
step o_begin    { BEGIN; }
step o_loose    { SELECT FROM queue_configure('default', group_order => 'loose'); }
step o_claim    { SELECT claim('o'); }
step o_wait     { SELECT claim('o', wait => '20 s'); }
step o_ack_b    { SELECT queue_ack(receipt('b')); }
step o_retry_a  { SELECT queue_retry(id('a')); }
step o_cancel_b { SELECT queue_cancel(id('b')); }
step o_delete_b { SELECT queue_delete(id('b')); }
step o_expire   { SELECT queue_expire_worker('w'); }
step o_commit   { COMMIT; }
step o_rollback { ROLLBACK; }
step maintain   { SELECT FROM queue_maintain(); }
step jobs       { SELECT jobs(); }

# An open claim has the turn, and a keeps it when the claim rolls back or is handed back.
permutation w_begin w_claim o_claim w_ack_a o_claim w_rollback o_claim
permutation w_claim w_begin w_release o_claim w_commit o_claim

# Strict: a keeps its turn while it backs off.
permutation w_claim w_back_off o_claim jobs o_retry_a o_claim

# Loose: b goes meanwhile. Once a is due it waits for b, and then goes before c.
permutation o_loose w_claim w_begin w_back_off o_claim w_commit o_claim o_retry_a o_claim o_ack_b o_claim

# A lease's end keeps the turn, unless it was the last attempt.
permutation w_claim w_end_lease o_wait w_end_lease maintain o_wait jobs
permutation w_claim o_expire w_claim o_expire o_claim jobs

# A revived job waits for its turn again.
permutation w_claim w_give_up o_claim o_retry_a w_claim o_ack_b w_claim
permutation w_claim w_give_up o_claim w_begin w_retry_a o_ack_b o_claim w_commit o_claim jobs

# The successor is being cancelled or deleted. The ack does not wait, and the turn is not lost.
permutation w_claim o_begin o_cancel_b w_ack_a o_commit o_claim jobs
permutation w_claim o_begin o_delete_b w_ack_a o_commit o_claim jobs
permutation w_claim w_begin w_ack_a o_cancel_b w_commit o_claim jobs

# That cancel rolls back: c has not jumped the line, and a pass of the chores gives b its turn.
permutation w_claim o_begin o_cancel_b w_ack_a w_claim o_rollback maintain o_wait jobs

# Cancelling a job that waits passes no turn.
permutation w_claim o_cancel_b o_claim jobs
