# A job that becomes claimable behind the point that claims have already reached goes to the very
# next claim. In each permutation w_drain moves that point on, and the last claim must find the job.

setup { CALL start_afresh(); }

session late
step l_begin        { BEGIN; }
step l_push         { SELECT FROM queue_push('"a"'); }
step l_push_many    { SELECT FROM queue_push_many('["a", "b", "c"]'); }
step l_push_urgent  { SELECT FROM queue_push('"a"', priority => -5); }
step l_push_past    { SELECT FROM queue_push('"p"', run_at => '2001-01-01'); }
step l_push_future  { SELECT FROM queue_push('"a"', delay => '1 day', dedupe_key => 'k'); }
step l_push_nested  { SAVEPOINT s; SELECT FROM queue_push('"a"'); RELEASE s; }
step l_undo_another { SAVEPOINT s; SELECT FROM queue_push('"undone"'); ROLLBACK TO s; }
step l_claim        { SELECT claim('l'); }
step l_release      { SELECT queue_release(receipt('a')); }
step l_fail         { SELECT queue_fail(receipt('a'), retry_in => '0'); }
step l_expire       { SELECT queue_expire_worker('l'); }
step l_cancel       { SELECT queue_cancel(id('a')); }
step l_retry        { SELECT queue_retry(id('a')); }
step l_replace      { SELECT FROM queue_push('"a2"', dedupe_key => 'k', on_duplicate => 'replace'); }
step l_answer       { SELECT FROM queue_push('"q"', queue => 'questions', reply_to => 'default');
                      SELECT queue_ack(receipt) FROM queue_claim('l', queue => 'questions'); }
step l_commit       { COMMIT; }

session worker
step w_buckets { SELECT FROM queue_configure('default', buckets => 4); }
step w_push    { SELECT FROM queue_push_many('[1, 2, 3, 4]'); }
step w_drain   { SELECT count(queue_ack(receipt)) AS passed FROM queue_claim('w', 10); }
step w_claim   { SELECT claim('w'); }
step w_count   { SELECT count(*) AS claimed FROM queue_claim('w', 10); }

# Pushes that commit late.
permutation l_begin l_push w_push w_drain l_commit w_claim
permutation l_begin l_push_urgent w_push w_drain l_commit w_claim
permutation w_buckets l_begin l_push_many w_push w_drain l_commit w_count
permutation l_begin l_answer w_push w_drain l_commit w_count

# A savepoint neither loses its own push when released, nor its parent's when rolled back.
permutation l_begin l_push_nested w_push w_drain l_commit w_claim
permutation l_begin l_push l_undo_another w_push w_drain l_commit w_claim

# A due time in the past.
permutation w_push w_drain l_push_past w_claim

# A transaction claims its own uncommitted pushes, though others have gone past them.
permutation l_begin l_push w_push w_drain l_push_past l_claim l_commit w_claim

# A job that is pushed, claimed and handed back before anyone else has seen it.
permutation l_begin l_push l_claim l_release w_push w_drain l_commit w_claim

# Every other way to make a job claimable, committed late.
permutation l_push l_claim l_begin l_release w_push w_drain l_commit w_claim
permutation l_push l_claim l_begin l_fail w_push w_drain l_commit w_claim
permutation l_push l_claim l_begin l_expire w_push w_drain l_commit w_claim
permutation l_push l_cancel l_begin l_retry w_push w_drain l_commit w_claim
permutation l_push_future l_begin l_retry w_push w_drain l_commit w_claim
permutation l_push_future l_begin l_replace w_push w_drain l_commit w_claim
