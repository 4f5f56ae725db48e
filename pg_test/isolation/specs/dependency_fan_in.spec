# d depends on a and b, whose ends race each other. It becomes ready once, at the later commit.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push_many('["a", "b"]', queue => 'upstream'); }
setup { SELECT FROM queue_push('"d"', depends_on => ARRAY[id('a'), id('b')], reply_to => 'replies'); }
setup { SELECT FROM claim('w', queue => 'upstream'); }

session first
setup { CALL build_gate(); }
step f_begin    { BEGIN; }
step f_gated    { BEGIN; CALL use_gate(); }
step f_ack_a    { SELECT queue_ack(receipt('a')); }
step f_cancel_a { SELECT queue_cancel(id('a')); }
step f_commit   { COMMIT; }
step f_rollback { ROLLBACK; }

session second
step s_begin    { BEGIN; }
step s_ack_b    { SELECT queue_ack(receipt('b')); }
step s_cancel_b { SELECT queue_cancel(id('b')); }
step s_cancel_d { SELECT queue_cancel(id('d')); }
step s_push_e   { SELECT FROM queue_push('"e"', depends_on => ARRAY[id('d')]); }
step s_commit   { COMMIT; }
step s_rollback { ROLLBACK; }

session observer
step shut     { BEGIN; CALL shut_gates(); }
step open     { COMMIT; }
step maintain { SELECT FROM queue_maintain(); }
step claim    { SELECT claim('o'); }
step wait     { SELECT claim('o', wait => '20 s'); }
step result   { SELECT state FROM queue_result(id('d'), '20 s'); }
step jobs     { SELECT jobs(); }

permutation f_begin s_begin f_ack_a s_ack_b f_commit claim s_commit claim claim
permutation f_begin f_ack_a s_ack_b claim f_rollback claim f_ack_a claim
permutation shut f_gated f_ack_a f_commit s_ack_b(f_commit) open claim claim

# One is acked and the other cancelled, or both are cancelled: d is cancelled, with one reply.
permutation f_begin f_ack_a s_cancel_b f_commit jobs
permutation f_begin f_cancel_a s_ack_b f_commit jobs
permutation f_begin s_begin f_cancel_a s_cancel_b f_commit s_commit jobs

# The cascade reaches a dependent of d that was pushed meanwhile.
permutation f_begin f_cancel_a s_push_e f_commit jobs
permutation s_begin s_push_e f_cancel_a s_commit jobs

# d itself is being cancelled. The last ack does not wait for that, and is not forgotten if it is undone.
permutation s_ack_b s_begin s_cancel_d f_ack_a s_commit jobs
permutation s_ack_b s_begin s_cancel_d f_ack_a s_rollback maintain wait

# Likewise a cascade.
permutation s_begin s_cancel_d f_cancel_a s_rollback maintain result
