# The ack of a job with nothing to keep or send takes a shorter path. It too counts only once.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"'); }
setup { SELECT FROM claim('w'); }

session first
setup { BEGIN; }
step f_ack      { SELECT queue_ack(receipt('a')); }
step f_release  { SELECT queue_release(receipt('a')); }
step f_claim    { SELECT FROM claim('w'); }
step f_keep     { SELECT FROM queue_configure('default', keep_done => '1 day'); }
step f_commit   { COMMIT; }
step f_rollback { ROLLBACK; }

session second
step s_begin  { BEGIN; }
step s_ack    { SELECT queue_ack(receipt('a')); }
step s_commit { COMMIT; }
step jobs     { SELECT jobs(); }

permutation f_ack s_ack f_commit jobs
permutation f_ack s_ack f_rollback jobs

# The same worker name has the job again, and on the same attempt.
permutation f_release f_claim s_ack f_commit jobs

# An ack that waited in vain has the released job locked. Claims find it once that lock is gone.
permutation f_release s_begin s_ack f_commit f_claim s_commit f_claim jobs

# A setting that has changed since the claim holds for the ack.
permutation f_keep f_commit s_ack jobs
