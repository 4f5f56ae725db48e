# Exactly one of a signal and a deadline wins. The await's timeout is 0, so its deadline has passed as
# soon as anyone can see it.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"a"'); }
setup { SELECT FROM claim('w'); }

session worker
step w_begin    { BEGIN; }
step w_await    { SELECT await('a', '0'); }
step w_claim    { SELECT claim('w', wait => '20 s'); }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }

session signaller
step s_begin    { BEGIN; }
step s_signal   { SELECT queue_signal(id('a'), 'go', '"yes"'); }
step s_commit   { COMMIT; }
step s_rollback { ROLLBACK; }

# A late signal loses, whether or not the timeout has been recorded, or is rolled back.
permutation w_await s_signal w_claim w_await s_signal
permutation w_await w_claim w_begin w_await s_signal w_rollback s_signal w_await

# One that cannot know of the deadline wins.
permutation w_begin w_await s_signal w_commit w_claim w_await

# One that was in time wins though it commits late. The worker does not wait for that, but sleeps on.
permutation s_begin s_signal w_await w_claim w_await s_commit w_claim w_await
permutation s_begin s_signal w_await w_claim w_await s_rollback w_claim w_await
