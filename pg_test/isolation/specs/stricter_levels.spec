# REPEATABLE READ and SERIALIZABLE work from an old snapshot. They may miss jobs or raise 40001, but
# hide no job from others, take none twice, break no limit and strand no successor.

setup { CALL start_afresh(); }

session old
step o_repeatable   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM claims; }
step o_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM claims; }
step o_claim        { SELECT claim('o'); }
step o_ack_a        { SELECT queue_ack(receipt('a')); }
step o_push_grouped { SELECT FROM queue_push('"b"', group_key => 'g'); }
step o_push_after_a { SELECT FROM queue_push('"b"', depends_on => ARRAY[id('a')]); }
step o_push_keyed   { SELECT FROM queue_push('"twin"', dedupe_key => 'k'); }
step o_commit       { COMMIT; }

session new
step n_limit        { SELECT FROM queue_configure('default', concurrency => 1); }
step n_push_a       { SELECT FROM queue_push('"a"'); }
step n_push_b       { SELECT FROM queue_push('"b"'); }
step n_push_past    { SELECT FROM queue_push('"p"', run_at => '2001-01-01'); }
step n_group_a      { SELECT FROM queue_push('"a"', group_key => 'g'); }
step n_group_b      { SELECT FROM queue_push('"b"', group_key => 'g'); }
step n_push_after_a { SELECT FROM queue_push('"b"', depends_on => ARRAY[id('a')]); }
step n_push_keyed   { SELECT FROM queue_push('"a"', dedupe_key => 'k'); }
step n_claim_one    { SELECT claim('n', 1); }
step n_claim        { SELECT claim('n'); }
step n_ack_a        { SELECT queue_ack(receipt('a')); }
step jobs           { SELECT jobs(); }

# The old snapshot cannot see p, and must not leave it below a floor.
permutation n_push_a o_repeatable n_push_past o_claim o_commit n_claim
permutation n_push_a o_serializable n_push_past o_claim o_commit n_claim

# It still sees a as ready, though a has been claimed since.
permutation n_push_a o_repeatable n_claim o_claim o_commit jobs

# It still sees a's receipt hold, though it has been used since.
permutation n_push_a n_claim o_repeatable n_ack_a o_ack_a o_commit jobs

# It cannot see the job that runs, nor in the second case the limit, and still may not claim b.
permutation n_limit n_push_b o_repeatable n_push_past n_claim_one o_claim o_commit jobs
permutation n_push_b o_repeatable n_limit n_push_past n_claim_one o_claim o_commit jobs

# Its ack passes the turn to a successor that it cannot see, and frees such a dependent.
permutation n_group_a n_claim o_repeatable n_group_b o_ack_a o_commit jobs n_claim
permutation n_push_a n_claim o_repeatable n_push_after_a o_ack_a o_commit jobs n_claim

# Its push does not stay behind a job that only it still sees, nor pass one that it cannot see.
permutation n_group_a n_claim o_repeatable n_ack_a o_push_grouped o_commit n_claim
permutation n_push_a n_claim o_repeatable n_ack_a o_push_after_a o_commit n_claim
permutation o_repeatable n_group_a o_push_grouped o_commit jobs

# It cannot see the holder of a dedupe key, and still adds no second one.
permutation o_repeatable n_push_keyed o_push_keyed o_commit jobs
