# concurrency = 2: uncommitted claims count, an open claim stalls no other, and no slot leaks.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_configure('default', concurrency => 2), queue_push_many('["a", "b", "c", "d"]'); }

session holder
step h_begin       { BEGIN; }
step h_claim       { SELECT claim('h', 1); }
step h_claim_all   { SELECT claim('h'); }
step h_ack         { SELECT queue_ack(receipt('a')); }
step h_ack_c       { SELECT queue_ack(receipt('c')); }
step h_ack_many    { SELECT queue_ack_many(ARRAY[receipt('a')]); }
step h_back_off    { SELECT queue_fail(receipt('a'), retry_in => '1 hour'); }
step h_give_up     { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step h_release     { SELECT queue_release(receipt('a'), delay => '1 hour'); }
step h_extend      { SELECT queue_extend(receipt('a'), '1 hour'); }
step h_end_lease   { SELECT queue_extend(receipt('a'), '1 microsecond'); }
step h_cancel      { SELECT queue_cancel(id('a')); }
step h_delete      { SELECT queue_delete(id('a')); }
step h_purge       { SELECT queue_purge('default', 'running'); }
step h_expire      { SELECT queue_expire_worker('h'); }
step h_savepoint   { SAVEPOINT s; }
step h_rollback_to { ROLLBACK TO s; }
step h_commit      { COMMIT; }
step h_rollback    { ROLLBACK; }

session worker
step w_claim   { SELECT claim('w'); }
step w_wait    { SELECT claim('w', wait => '20 s'); }
step w_as_then { SELECT claim('w', queue => 'empty', then_queues => ARRAY['default']); }
step w_ack_b   { SELECT queue_ack(receipt('b')); }
step running   { SELECT running FROM queue_stats; }

# The open claim takes one slot, and the other slot goes on turning over beside it.
permutation h_begin h_claim w_claim w_claim w_ack_b w_claim h_commit w_claim
permutation h_begin h_claim w_as_then h_commit

# A claim that is undone gives its slot back.
permutation h_begin h_claim w_claim h_rollback w_claim
permutation h_begin h_savepoint h_claim w_claim h_rollback_to w_claim h_commit

# An ack frees the slot only when it commits, since it may yet be undone.
permutation h_claim w_claim h_begin h_ack w_claim h_rollback w_claim
permutation h_claim w_claim h_begin h_ack w_claim h_commit w_claim

# A job that is claimed and acked in one transaction has its slot until then as well.
permutation h_begin h_claim h_ack w_claim h_commit w_claim

# The holder itself may use the slot again at once. If it rolls back, the first job counts as before.
permutation h_claim w_claim h_begin h_ack h_claim_all w_claim h_ack_c h_claim_all h_rollback h_claim_all w_claim

# Every other end of a claim frees exactly one slot; a purge frees both; an extension none.
permutation h_claim w_claim h_ack_many w_claim
permutation h_claim w_claim h_back_off w_claim
permutation h_claim w_claim h_give_up w_claim
permutation h_claim w_claim h_release w_claim
permutation h_claim w_claim h_cancel w_claim
permutation h_claim w_claim h_delete w_claim
permutation h_claim w_claim h_expire w_claim
permutation h_claim w_claim h_end_lease w_wait w_claim running
permutation h_claim w_claim h_purge w_claim
permutation h_claim w_claim h_begin h_extend w_claim h_commit w_claim
