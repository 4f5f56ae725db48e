# A signal races the await of a's worker. Neither waits for the other's open transaction, and a
# signal that got true is seen by the await or wakes the job.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"'); }
setup { SELECT FROM claim('w'); }

session worker
setup { CALL build_gate(); }
step w_begin      { BEGIN; }
step w_gated      { BEGIN; CALL use_gate(); }
step w_await      { SELECT await('a'); }
step w_hold       { SELECT queue_extend(receipt('a'), '1 hour'); }
step w_checkpoint { SELECT queue_checkpoint(receipt('a'), 'go', '"worker"'); }
step w_release    { SELECT queue_release(receipt('a')); }
step w_ack        { SELECT queue_ack(receipt('a')); }
step w_cancel     { SELECT queue_cancel(id('a')); }
step w_commit     { COMMIT; }
step w_rollback   { ROLLBACK; }

session signaller
setup { CALL build_gate(); }
step s_begin    { BEGIN; }
step s_gated    { BEGIN; CALL use_gate(); }
step s_signal   { SELECT queue_signal(id('a'), 'go', '"first"'); }
step s_commit   { COMMIT; }
step s_rollback { ROLLBACK; }

session observer
step shut   { BEGIN; CALL shut_gates(); }
step open   { COMMIT; }
step signal { SELECT queue_signal(id('a'), 'go', '"second"'); }
step settle { SELECT FROM queue_maintain(); }
step claim  { SELECT claim('o'); }
step next   { SELECT checkpoints FROM queue_next('o'); }
step jobs   { SELECT jobs(), queue_checkpoints(id('a')), count(*) AS rows FROM queue_ext.checkpoint; }

# Before, and after.
permutation s_signal w_await jobs
permutation w_await jobs s_signal claim w_await

# During: whichever commits second wakes the job.
permutation w_begin w_await s_signal w_commit claim w_await
permutation s_begin s_signal w_await jobs s_commit claim w_await
permutation w_begin s_begin w_await s_signal w_commit s_commit claim w_await
permutation w_begin s_begin s_signal w_await s_commit w_commit claim w_await

# Both are inside COMMIT, where neither can see the other: a later commit wakes the job.
permutation shut w_gated w_await w_commit s_signal open jobs settle claim w_await

# An await that comes during the signal's COMMIT waits that long, and sees it.
permutation shut s_gated s_signal s_commit w_await(s_commit) open jobs

# Rollbacks leave no trace.
permutation w_begin w_await s_signal w_rollback jobs w_await
permutation s_begin s_signal w_await s_rollback claim signal claim w_await
permutation w_await s_begin s_signal claim s_rollback jobs signal claim w_await

# The signal does not wait for a worker that holds the job, and the next attempt has it at once.
permutation w_begin w_hold s_signal w_release w_commit next

# Of two that set the name, the second waits, and counts only if the first rolls back.
permutation s_begin s_signal signal s_commit jobs
permutation s_begin s_signal signal s_rollback jobs
permutation s_begin s_signal w_checkpoint s_commit jobs
permutation w_begin w_checkpoint s_signal w_commit jobs

# A cancel is not undone by a signal.
permutation w_await w_begin w_cancel s_signal w_commit settle jobs
permutation w_await w_begin w_cancel s_signal w_rollback settle jobs
permutation w_await s_begin s_signal w_cancel s_commit jobs
permutation w_await w_cancel s_signal jobs

# A signal to a job that is being removed leaves no row behind, and a name is never set twice.
permutation s_begin s_signal w_ack s_commit jobs
permutation w_begin w_ack s_signal w_commit settle jobs
permutation w_begin w_checkpoint w_ack s_signal w_commit jobs
