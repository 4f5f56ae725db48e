# In a loose group a job asks for its turn when it falls due, so a claim may give that turn itself,
# long before it commits. Here a is about to fall due.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_configure('default', group_order => 'loose'); }
setup { SELECT FROM queue_push('"a"', group_key => 'g', delay => '50 ms'); }

session worker
step w_begin    { BEGIN; }
step w_wait     { SELECT claim('w', wait => '20 s'); }
step w_wait_one { SELECT claim('w', 1, 'wide', wait => '20 s'); }
step w_ack_a    { SELECT queue_ack(receipt('a')); }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }

session other
step o_push_b { SELECT FROM queue_push('"b"', group_key => 'g'); }
step o_wide   { SELECT FROM queue_configure('wide', group_order => 'loose', group_concurrency => 3);
                SELECT FROM queue_push_many('["x", "y", "z"]', 'wide', group_key => 'g', delay => '50 ms'); }
step o_cancel { SELECT queue_cancel(id('z')); }
step o_claim  { SELECT claim('o'); }
step o_wait   { SELECT claim('o', wait => '20 s'); }
step jobs     { SELECT jobs(); }

# The push does not wait for that claim, nor take the turn that it cannot see.
permutation w_begin w_wait o_push_b o_claim w_commit o_claim w_ack_a o_claim
permutation w_begin w_wait o_push_b o_claim w_ack_a w_commit o_claim
permutation w_begin w_wait o_push_b o_claim w_rollback o_wait jobs

# Of three jobs that could have a turn, the claim locks only the one that it returns.
permutation o_wide w_begin w_wait_one o_cancel w_commit
