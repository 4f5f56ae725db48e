# A claim passes over what open transactions hold, waits for nobody and locks only what it returns.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push_many('["a", "b", "c"]'); }

session holder
setup { BEGIN; }
step h_claim_one { SELECT claim('h', 1); }
step h_claim_all { SELECT claim('h'); }
step h_cancel_a  { SELECT queue_cancel(id('a')); }
step h_delete_b  { SELECT queue_delete(id('b')); }
step h_push_d    { SELECT FROM queue_push('"d"', priority => -1); }
step h_extend_a  { SELECT queue_extend(receipt('a'), '1 hour'); }
step h_commit    { COMMIT; }

session worker
step w_begin       { BEGIN; }
step w_claim_two   { SELECT claim('w', 2); }
step w_claim       { SELECT claim('w'); }
step w_claim_wait  { SELECT claim('w', wait => '20 s'); }
step w_claim_then  { SELECT claim('w', then_queues => ARRAY['other']); }
step w_push_other  { SELECT FROM queue_push('"o"', queue => 'other'); }
step w_cancel_b    { SELECT queue_cancel(id('b')); }
step w_has_xid     { SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS has_xid; }
step w_end_lease_a { SELECT queue_extend(receipt('a'), '1 microsecond'); }
step w_end_lease_b { SELECT queue_extend(receipt('b'), '1 microsecond'); }
step w_commit      { COMMIT; }
step jobs          { SELECT jobs(); }

# The held job does not count towards n: the second claim gets both b and c.
permutation h_claim_one w_claim_two w_claim h_commit w_claim jobs

# Jobs that are being cancelled or deleted are skipped too, and an uncommitted push is not there yet.
permutation h_cancel_a h_delete_b h_push_d w_claim h_commit w_claim jobs

# The claim of a left no lock on b.
permutation h_claim_one w_cancel_b h_commit jobs

# Finding only held jobs takes no transaction id.
permutation h_claim_all w_begin w_claim w_has_xid w_commit h_commit

# What the first queue cannot supply comes from the next.
permutation w_push_other h_claim_one w_claim_then h_commit

# The leases of a and b end while a's row is locked: b is put back all the same.
permutation w_claim w_end_lease_a h_extend_a w_end_lease_b w_claim_wait h_commit w_claim jobs
