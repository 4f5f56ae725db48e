# A group's own limits against claims and commits that are still open.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_configure_group('default', 'g', concurrency => 3, rate_limit => 3, rate_period => '1 year'); }
setup { SELECT FROM queue_push_many('["a", "b", "c", "d"]', group_key => 'g'); }

session first
setup { CALL build_gate(); }
step f_begin    { BEGIN; }
step f_gated    { BEGIN; CALL use_gate(); }
step f_claim    { SELECT claim('f', 1); }
step f_ack_a    { SELECT queue_ack(receipt('a')); }
step f_release  { SELECT queue_release(receipt('a')); }
step f_push     { SELECT FROM queue_push('"h"', group_key => 'h'); }
step f_commit   { COMMIT; }
step f_rollback { ROLLBACK; }

session second
step s_begin    { BEGIN; }
step s_pause    { SELECT FROM queue_configure_group('default', 'g', paused => true); }
step s_pause_h  { SELECT FROM queue_configure_group('default', 'h', paused => true); }
step s_resume   { SELECT FROM queue_configure_group('default', 'g', paused => false); }
step s_slower   { SELECT FROM queue_configure_group('default', 'g', rate_limit => 1); }
step s_narrower { SELECT FROM queue_configure_group('default', 'g', concurrency => 1); }
step s_commit   { COMMIT; }
step s_prepare  { PREPARE TRANSACTION 'limits'; }
step s_finish   { COMMIT PREPARED 'limits'; }

session observer
step shut  { BEGIN; CALL shut_gates(); }
step open  { COMMIT; }
step claim { SELECT claim('o'); }
step jobs  { SELECT jobs(); }

# An open claim's token counts, and comes back if that is rolled back.
permutation f_begin f_claim claim f_commit f_ack_a claim jobs
permutation f_begin f_claim f_rollback claim

# A job that is handed back needs another token, which the last in line then lacks.
permutation f_claim f_release claim jobs

# A pause holds for a job that an open claim had, and gives back.
permutation f_begin f_claim s_pause claim f_rollback claim s_resume claim
# So does a lower rate, for which that claim had taken the only token.
permutation f_begin f_claim s_slower claim f_commit claim

# A pause and a push to the group commit at the same time.
permutation s_begin s_pause_h f_push s_commit jobs
permutation f_begin f_push s_pause_h f_commit jobs
permutation shut f_gated f_push f_commit s_pause_h(f_commit) open jobs

# A prepared transaction settles nothing, so the claims have to keep its pause themselves.
permutation s_begin s_pause s_prepare s_finish claim jobs

# With fewer turns nothing starts until the group is below the new number.
permutation f_begin f_claim s_narrower claim f_commit claim f_ack_a claim
