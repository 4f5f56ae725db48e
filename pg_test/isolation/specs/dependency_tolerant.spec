# The push of d, which waits for a to finish in any way, races a's end and a's removal.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"', queue => 'upstream'); }
setup { SELECT FROM claim('w', queue => 'upstream'); }

session producer
setup { CALL build_gate(); }
step p_begin  { BEGIN; }
step p_gated  { BEGIN; CALL use_gate(); }
step p_push   { CALL push('d', 'depends_until', 'finished', ARRAY[id('a')]); }
step p_commit { COMMIT; }

session worker
setup { CALL build_gate(); }
step w_begin    { BEGIN; }
step w_gated    { BEGIN; CALL use_gate(); }
step w_give_up  { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step w_cancel   { SELECT queue_cancel(id('a')); }
step w_delete   { SELECT queue_delete(id('a')); }
step w_tidy_up  { SELECT FROM queue_configure('upstream', keep_dead => '0'); SELECT FROM queue_maintain(); }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }

session observer
step shut { BEGIN; CALL shut_gates(); }
step open { COMMIT; }
step jobs { SELECT jobs(); }

# d is ready at whichever commit comes last.
permutation p_begin p_push w_give_up p_commit jobs
permutation p_begin p_push w_cancel p_commit jobs
permutation w_begin w_give_up p_push jobs w_commit jobs
permutation w_begin w_delete p_push jobs w_commit jobs
permutation shut w_gated w_give_up w_commit p_push(w_commit) open jobs
permutation shut p_gated p_push p_commit w_give_up(p_commit) open jobs
permutation w_begin w_give_up p_push w_rollback jobs

# Retention spares a for a push that has yet to commit.
permutation w_give_up p_begin p_push w_tidy_up p_commit jobs
