# Several turns in one group, and changes of their number, which hold for jobs already queued.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_configure('default', group_concurrency => 2); }
setup { SELECT FROM queue_push_many('["a", "b", "c", "d", "e"]', group_key => 'g'); }
setup { SELECT FROM claim('w'); }

session first
setup { CALL build_gate(); }
step f_begin  { BEGIN; }
step f_gated  { BEGIN; CALL use_gate(); }
step f_ack_a  { SELECT queue_ack(receipt('a')); }
step f_push   { SELECT FROM queue_push_many('["x", "y", "z"]', group_key => 'h'); }
step f_urgent { SELECT FROM queue_push('"u"', group_key => 'i'); SELECT FROM queue_push('"v"', group_key => 'i', priority => -1); }
step f_claim  { SELECT claim('f', 1); }
step f_commit { COMMIT; }

session second
step s_begin    { BEGIN; }
step s_ack_b    { SELECT queue_ack(receipt('b')); }
step s_raise    { SELECT FROM queue_configure('default', group_concurrency => 4); }
step s_lower    { SELECT FROM queue_configure('default', group_concurrency => 1); }
step s_commit   { COMMIT; }
step s_rollback { ROLLBACK; }

session observer
step shut  { BEGIN; CALL shut_gates(); }
step open  { COMMIT; }
step claim { SELECT claim('o'); }
step jobs  { SELECT jobs(); }

# Two acks at once free two turns, no more and no fewer.
permutation f_begin s_begin f_ack_a s_ack_b f_commit s_commit claim
permutation shut f_gated f_ack_a f_commit s_ack_b(f_commit) open claim

# More turns are handed out at the commit that allows them.
permutation s_begin s_raise claim s_commit claim
permutation s_begin s_raise s_rollback claim

# The change races an ack, and a push to a new group.
permutation s_begin s_raise f_ack_a s_commit jobs
permutation f_begin f_ack_a s_raise f_commit jobs
permutation f_begin f_push s_raise f_commit jobs
permutation s_begin s_raise f_push s_commit jobs
permutation shut f_gated f_push f_commit s_raise(f_commit) open jobs

# With fewer turns nothing starts until the group is below the new number.
permutation s_lower f_ack_a claim s_ack_b claim

# Jobs that had a turn but have not started give it back.
permutation f_ack_a f_push s_lower claim jobs

# The later of two jobs with a turn is being claimed, so it is the earlier one that gives its turn back.
permutation f_urgent f_begin f_claim s_lower claim f_commit claim
