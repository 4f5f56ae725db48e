# Of two calls that use one receipt or finish one job, the second waits for the first, and counts only
# if the first rolls back. Each finish sends a reply, so a job that finished twice would show.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_configure('default', keep_done => '1 day'), queue_push('"a"', reply_to => 'replies'); }
setup { SELECT FROM claim('w'); }

session first
setup { BEGIN; }
step f_ack      { SELECT queue_ack(receipt('a')); }
step f_fail     { SELECT queue_fail(receipt('a'), retry_in => '1 hour'); }
step f_release  { SELECT queue_release(receipt('a')); }
step f_extend   { SELECT queue_extend(receipt('a'), '1 hour'); }
step f_cancel   { SELECT queue_cancel(id('a')); }
step f_delete   { SELECT queue_delete(id('a')); }
step f_expire   { SELECT queue_expire_worker('w'); }
step f_claim    { SELECT FROM claim('f'); }
step f_reclaim  { SELECT claim('w', wait => '20 s'); }
step f_commit   { COMMIT; }
step f_rollback { ROLLBACK; }

session second
step s_begin     { BEGIN; }
step s_ack       { SELECT queue_ack(receipt('a')); }
step s_ack_many  { SELECT queue_ack_many(ARRAY[receipt('a')]); }
step s_ack_old   { SELECT queue_ack(receipt('a', earlier => 1)); }
step s_fail      { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step s_release   { SELECT queue_release(receipt('a')); }
step s_extend    { SELECT queue_extend(receipt('a'), '1 hour'); }
step s_cancel    { SELECT queue_cancel(id('a')); }
step s_expire    { SELECT queue_expire_worker('w'); }
step s_end_lease { SELECT queue_extend(receipt('a'), '1 microsecond'); }
step s_claim     { SELECT claim('s'); }
step s_commit    { COMMIT; }
step jobs        { SELECT jobs(); }

permutation f_ack s_ack f_commit jobs
permutation f_ack s_ack f_rollback jobs
permutation f_ack s_fail f_commit jobs
permutation f_ack s_release f_commit jobs
permutation f_ack s_cancel f_commit jobs
permutation f_ack s_expire f_commit jobs
permutation f_fail s_ack_many f_commit jobs
permutation f_release s_extend f_commit jobs
permutation f_cancel s_ack f_commit jobs
permutation f_delete s_ack f_commit jobs
permutation f_expire s_ack f_commit jobs

# An extension does not use the receipt up, and a cancel follows a job that was handed back.
permutation f_extend s_ack f_commit jobs
permutation f_release s_cancel f_commit jobs

# A call that waited in vain has the released job locked. Claims find it once that lock is gone.
permutation f_release s_begin s_fail f_commit f_claim s_commit f_claim jobs

# The lease ends and the same worker name claims the job again: only the new receipt holds...
permutation s_end_lease f_reclaim s_ack f_commit s_ack_old jobs s_ack jobs

# ...unless that claim rolls back.
permutation s_end_lease f_reclaim s_ack f_rollback jobs

# A late ack that comes first counts, and no claim takes the job from it meanwhile.
permutation s_end_lease f_ack s_claim f_commit s_claim jobs
