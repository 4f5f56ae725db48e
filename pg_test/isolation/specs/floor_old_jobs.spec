# When an old job comes back, scans leap from it to where the floor stood. Nothing may hide in that
# gap, nor may a running job that the floor has passed be forgotten when its lease ends.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push('"later"', delay => '1 day'); }
setup { SELECT FROM claim('w'); }

session late
step l_begin     { BEGIN; }
step l_push_2005 { SELECT FROM queue_push('"2005"', run_at => '2005-01-01'); }
step l_claim     { SELECT claim('l'); }
step l_briefly   { SELECT claim('l', lease => '1 microsecond'); }
step l_end_lease { SELECT queue_extend(receipt('2005'), '1 microsecond'); }
step l_commit    { COMMIT; }
step l_rollback  { ROLLBACK; }

session worker
step w_push_2001 { SELECT FROM queue_push('"2001"', run_at => '2001-01-01'); }
step w_push_2009 { SELECT FROM queue_push('"2009"', run_at => '2009-01-01'); }
step w_push_now  { SELECT FROM queue_push('"now"'); }
step w_claim_one { SELECT claim('w', 1); }
step w_claim     { SELECT claim('w'); }
step w_wait      { SELECT claim('w', wait => '3 s'); }

# Into the gap, and below it.
permutation w_push_2001 l_push_2005 w_push_2009 w_push_now w_claim
permutation w_push_2009 w_push_2001 l_push_2005 w_claim_one w_claim_one w_claim_one
permutation l_push_2005 l_begin l_claim w_push_2009 w_claim w_push_2001 l_rollback w_claim
permutation w_push_2001 l_begin l_push_2005 w_push_2009 l_claim l_rollback w_claim

# The lease has ended by the time that its claim, or the change of it, commits.
permutation l_push_2005 l_begin l_briefly w_push_now w_claim l_commit w_wait
permutation l_push_2005 l_claim l_begin l_end_lease w_push_now w_claim l_commit w_wait
