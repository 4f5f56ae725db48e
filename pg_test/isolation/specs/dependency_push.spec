# The push of d, which depends on a, races a's end. Neither waits for the other's open transaction.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"', queue => 'upstream'); }
setup { SELECT FROM claim('w', queue => 'upstream'); }

session producer
setup { CALL build_gate(); }
step p_begin     { BEGIN; }
step p_gated     { BEGIN; CALL use_gate(); }
step p_push      { SELECT FROM queue_push('"d"', depends_on => ARRAY[id('a')]); }
step p_push_many { SELECT FROM queue_push_many('["d", "e"]', depends_on => ARRAY[id('a')]); }
step p_push_next { SELECT FROM queue_push('"e"', depends_on => ARRAY[id('d')]); }
step p_commit    { COMMIT; }

session worker
setup { CALL build_gate(); }
step w_begin    { BEGIN; }
step w_gated    { BEGIN; CALL use_gate(); }
step w_ack      { SELECT queue_ack(receipt('a')); }
step w_ack_kept { SELECT queue_ack(receipt('a'), '"result"'); }
step w_give_up  { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step w_cancel   { SELECT queue_cancel(id('a')); }
step w_delete   { SELECT queue_delete(id('a')); }
step w_purge    { SELECT queue_purge('upstream', 'all'); }
step w_tidy_up  { SELECT FROM queue_configure('upstream', keep_dead => '0'); SELECT FROM queue_maintain(); }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }

session observer
step shut  { BEGIN; CALL shut_gates(); }
step open  { COMMIT; }
step claim { SELECT claim('o'); }
step jobs  { SELECT jobs(); }

# d is ready at whichever commit comes last, whether a's row is deleted or kept.
permutation p_begin p_push w_ack claim p_commit claim
permutation p_begin p_push_many w_ack_kept claim p_commit claim
permutation w_begin w_ack p_push claim w_commit claim
permutation p_begin w_begin p_push w_ack_kept p_commit claim w_commit claim
permutation p_begin w_begin w_ack p_push w_commit claim p_commit claim

# Both are inside COMMIT at once, where neither can see the other: the second one waits that long.
permutation shut w_gated w_ack w_commit p_push(w_commit) open claim
permutation shut p_gated p_push p_commit w_ack(p_commit) open claim

# An ack that is undone frees nothing, and neither does a death.
permutation w_begin w_ack p_push w_rollback jobs w_ack claim
permutation p_begin p_push w_give_up p_commit jobs

# a is cancelled, deleted or purged: d does not run, and does not stay blocked.
permutation w_begin w_cancel p_push w_commit jobs
permutation w_begin w_delete p_push w_commit jobs
permutation w_begin w_purge p_push w_commit jobs
permutation p_begin p_push p_push_next w_cancel p_commit jobs
permutation shut w_gated w_cancel w_commit p_push(w_commit) open jobs
permutation shut p_gated p_push p_commit w_cancel(p_commit) open jobs
permutation w_begin w_cancel p_push w_rollback jobs

# A delete that commits first comes before the push, for which a is then no longer stored.
permutation p_begin p_push w_delete p_commit jobs

# Retention is no cancellation: a dead job that it is just removing counts as no longer stored.
permutation w_give_up w_begin w_tidy_up p_push w_commit jobs
