# Things that happen in the middle of a claim's call, after it has taken its snapshot.

setup { CALL start_afresh(); }

session slow
step s_warm_up  { CALL warm_up(); }
step s_begin    { BEGIN; }
step s_claim    { SELECT FROM claim('s'); }
step s_commit   { COMMIT; }

session other
step o_limit    { SELECT FROM queue_configure('default', concurrency => 1); }
step o_rate     { SELECT FROM queue_configure('default', rate_limit => 2, rate_period => '1 day'); }
step o_begin    { BEGIN; }
step o_no_floor { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step o_push_a   { SELECT FROM queue_push('"a"'); }
step o_claim    { SELECT FROM claim('o'); }
step o_ack_a    { SELECT queue_ack(receipt('a')); }
step o_commit   { COMMIT; }

session observer
step push_b { SELECT FROM queue_push('"b"'); }
step stall  { BEGIN; CALL stall_scans(); }
step go_on  { ROLLBACK; }
step jobs   { SELECT jobs(); }

# a commits behind the claim's back. The floor must not rise past it.
permutation s_warm_up o_begin o_push_a push_b stall s_claim o_commit go_on o_claim jobs

# Another claim wins a, at a level that leaves the floor where it was. The slow one meets a, and
# neither takes it too nor keeps a lock that holds up the ack.
permutation s_warm_up o_push_a o_no_floor o_claim stall s_begin s_claim o_commit go_on o_ack_a s_commit jobs

# A second claim arrives after the first has seen the one free slot, or the last token.
permutation o_limit s_warm_up o_push_a push_b stall s_claim o_claim(s_claim) go_on jobs
permutation o_rate s_warm_up o_push_a push_b stall s_claim o_claim(s_claim) go_on jobs
