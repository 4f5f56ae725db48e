# Producers of one group do not wait for each other, and only one of their jobs gets the turn.
# Turns go in id order among committed jobs.

setup { CALL start_afresh(); }

session first
setup { CALL build_gate(); }
step f_begin    { BEGIN; }
step f_gated    { BEGIN; CALL use_gate(); }
step f_push_a   { SELECT FROM queue_push('"a"', group_key => 'g'); }
step f_push_x   { SELECT FROM queue_push('"x"', group_key => 'h'); }
step f_commit   { COMMIT; }
step f_rollback { ROLLBACK; }

session second
step s_begin  { BEGIN; }
step s_push_b { SELECT FROM queue_push('"b"', group_key => 'g'); }
step s_push_c { SELECT FROM queue_push('"c"', group_key => 'g', priority => -1); }
step s_push_y { SELECT FROM queue_push('"y"', group_key => 'h'); }
step s_commit { COMMIT; }

session observer
step shut  { BEGIN; CALL shut_gates(); }
step open  { COMMIT; }
step claim { SELECT claim('o'); }
step ack_b { SELECT queue_ack(receipt('b')); }
step jobs  { SELECT jobs(); }

permutation f_begin s_begin f_push_a s_push_b f_commit s_commit jobs
permutation f_begin s_begin f_push_a s_push_b f_rollback s_commit jobs

# b commits first and runs. The late a waits for it, and then goes before c, whatever c's priority.
permutation f_begin f_push_a s_push_b claim s_push_c f_commit claim ack_b claim jobs

# Both are inside COMMIT at once.
permutation shut f_gated f_push_a f_commit s_push_b(f_commit) open jobs

# Two groups, pushed to in opposite orders.
permutation f_begin s_begin f_push_a s_push_y f_push_x s_push_b f_commit s_commit jobs
