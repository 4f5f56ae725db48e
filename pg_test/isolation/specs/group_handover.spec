# A push races the finish of the job before it. Whichever commits last gives b its turn, and neither
# waits for the other's open transaction.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"', group_key => 'g'); }
setup { SELECT FROM claim('w'); }

session producer
setup { CALL build_gate(); }
step p_begin    { BEGIN; }
step p_gated    { BEGIN; CALL use_gate(); }
step p_push     { SELECT FROM queue_push('"b"', group_key => 'g'); }
step p_commit   { COMMIT; }

session worker
setup { CALL build_gate(); }
step w_begin    { BEGIN; }
step w_gated    { BEGIN; CALL use_gate(); }
step w_ack      { SELECT queue_ack(receipt('a')); }
step w_ack_many { SELECT queue_ack_many(ARRAY[receipt('a')]); }
step w_give_up  { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step w_cancel   { SELECT queue_cancel(id('a')); }
step w_delete   { SELECT queue_delete(id('a')); }
step w_purge    { SELECT queue_purge('default', 'running'); }
step w_undo_ack { SAVEPOINT s; SELECT queue_ack(receipt('a')); ROLLBACK TO s; }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }

session observer
step shut  { BEGIN; CALL shut_gates(); }
step open  { COMMIT; }
step claim { SELECT claim('o'); }

# An ack does not wait for a producer, nor a push for a worker.
permutation p_begin p_push w_ack claim p_commit claim
permutation w_begin w_ack p_push claim w_commit claim

# Both are open at once.
permutation p_begin w_begin p_push w_ack p_commit claim w_commit claim
permutation p_begin w_begin w_ack p_push w_commit claim p_commit claim

# Both are inside COMMIT at once, where neither can see the other: the second one waits that long.
permutation shut w_gated w_ack w_commit p_push(w_commit) open claim
permutation shut p_gated p_push p_commit w_ack(p_commit) open claim

# Every other way to finish passes the turn as well.
permutation w_begin w_ack_many p_push claim w_commit claim
permutation w_begin w_give_up p_push claim w_commit claim
permutation w_begin w_cancel p_push claim w_commit claim
permutation w_begin w_delete p_push claim w_commit claim
permutation w_begin w_purge p_push claim w_commit claim

# An ack that is undone passes nothing.
permutation w_begin w_ack p_push w_rollback claim w_ack claim
permutation w_begin w_undo_ack p_push w_commit claim w_ack claim
