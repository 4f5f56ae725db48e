# Claims go past a job that an open transaction holds. When that transaction lets go of it, the very
# next claim gets it, on its first attempt.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"', dedupe_key => 'k'); }

session holder
setup { BEGIN; }
step h_claim       { SELECT claim('h', 1); }
step h_ack         { SELECT queue_ack(receipt('a')); }
step h_cancel      { SELECT queue_cancel(id('a')); }
step h_delete      { SELECT queue_delete(id('a')); }
step h_purge       { SELECT queue_purge('default', 'ready'); }
step h_replace     { SELECT FROM queue_push('"a2"', delay => '1 day', dedupe_key => 'k', on_duplicate => 'replace'); }
step h_retry       { SELECT queue_retry(id('a')); }
step h_push_old    { SELECT FROM queue_push('"old"', run_at => '2001-01-01'); }
step h_savepoint   { SAVEPOINT s; }
step h_release     { RELEASE s; }
step h_rollback_to { ROLLBACK TO s; }
step h_error       { SELECT 1 / 0; }
step h_rollback    { ROLLBACK; }
step h_commit      { COMMIT; }

session worker
step w_push  { SELECT FROM queue_push('"b"'); }
step w_claim { SELECT claim('w'); }

permutation h_claim w_push w_claim h_rollback w_claim
permutation h_claim h_ack w_push w_claim h_rollback w_claim
permutation h_cancel w_push w_claim h_rollback w_claim
permutation h_delete w_push w_claim h_rollback w_claim
permutation h_purge w_push w_claim h_rollback w_claim
permutation h_replace w_push w_claim h_rollback w_claim

# An error frees the job at once, before the client says ROLLBACK.
permutation h_claim w_push w_claim h_error w_claim h_rollback

# So does a rollback to a savepoint, for others and for the holder itself.
permutation h_savepoint h_claim w_push w_claim h_rollback_to w_claim h_commit
permutation h_savepoint h_cancel w_push w_claim h_rollback_to w_claim h_commit
permutation h_savepoint h_claim w_push w_claim h_rollback_to h_claim h_commit

# What a released savepoint did is undone with its parent.
permutation h_savepoint h_claim h_release w_push w_claim h_rollback w_claim
permutation h_savepoint h_savepoint h_claim h_release w_push w_claim h_rollback_to w_claim h_commit

# A claim of the transaction's own push is undone, and the push then commits.
permutation h_push_old h_savepoint h_claim h_rollback_to w_push w_claim h_commit w_claim

# A call that leaves a ready job as it is does not hold it.
permutation h_retry w_push w_claim h_commit w_claim
