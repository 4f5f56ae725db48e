# Two batches name the same dedupe keys in opposite orders. A third transaction holds the key in the
# middle until both are waiting, so that each could have taken its first key by then.

setup { CALL start_afresh(); }

session first
step f_keep    { SELECT push_keyed('a1 m1 z1', 'keep'); }
step f_replace { SELECT push_keyed('a1 m1 z1', 'replace'); }

session second
step s_keep    { SELECT push_keyed('z2 m2 a2', 'keep'); }
step s_replace { SELECT push_keyed('z2 m2 a2', 'replace'); }

session third
step t_fill     { SELECT FROM push_keyed('a m z', 'keep'); }
step t_cancel   { SELECT queue_cancel_many(array_agg(id)) FROM queue_jobs; }
step t_hold     { BEGIN; SELECT FROM push_keyed('m', 'replace'); }
step t_rollback { ROLLBACK; }
step jobs       { SELECT jobs(); }

# The keys are new, have holders, and point to jobs that hold them no longer.
permutation t_hold f_keep s_keep(f_keep) t_rollback jobs
permutation t_fill t_hold f_replace s_replace(f_replace) t_rollback jobs
permutation t_fill t_cancel t_hold f_keep s_keep(f_keep) t_rollback jobs

# A batch that only asks for the holders waits for nobody.
permutation t_fill t_hold f_keep t_rollback jobs
