# One key, one job: a push returns the holder's id, never NULL, and adds a job only if there is no holder.

setup { CALL start_afresh(); }

session first
step f_begin    { BEGIN; }
step f_push_a   { SELECT FROM queue_push('"a"', dedupe_key => 'k'); }
step f_replace  { SELECT FROM queue_push('"a2"', dedupe_key => 'k', on_duplicate => 'replace'); }
step f_remember { SELECT FROM queue_configure('default', dedupe_for => '1 hour'); }
step f_claim    { SELECT claim('f'); }
step f_ack      { SELECT queue_ack(receipt('a')); }
step f_give_up  { SELECT queue_fail(receipt('a'), outcome => 'dead'); }
step f_release  { SELECT queue_release(receipt('a')); }
step f_retry    { SELECT queue_retry(id('a')); }
step f_commit   { COMMIT; }
step f_rollback { ROLLBACK; }

session second
step s_begin     { BEGIN; }
step s_push_b    { SELECT queue_push('"b"', dedupe_key => 'k') = 1 AS got_first_id; }
step s_replace   { SELECT queue_push('"b"', dedupe_key => 'k', on_duplicate => 'replace') = 1 AS got_first_id; }
step s_elsewhere { SELECT FROM queue_push('"c"', dedupe_key => 'other');
                   SELECT FROM queue_push('"d"', queue => 'other', dedupe_key => 'k'); }
step s_commit    { COMMIT; }
step holders     { SELECT jobs(), string_agg(payload #>> ARRAY[]::text[], ' ') AS holders
                   FROM queue_jobs WHERE dedupe_key = 'k' AND queue = 'default' AND state <> 'dead'; }

# A new key: the second push waits to learn whether the first one commits. Other keys do not.
permutation f_begin f_push_a s_push_b f_commit holders
permutation f_begin f_push_a s_push_b f_rollback holders
permutation f_begin f_push_a s_replace f_commit holders
permutation f_begin f_push_a s_elsewhere f_commit holders

# A worker holds the job in an open transaction: the push gets that id at once.
permutation f_push_a f_begin f_claim s_push_b f_ack s_push_b f_commit holders s_push_b holders
permutation f_push_a f_claim f_begin f_give_up s_push_b f_commit s_push_b holders
permutation f_remember f_push_a f_begin f_claim f_ack s_push_b f_commit s_push_b holders

# Nor does a worker wait for the producer that found its job.
permutation f_push_a s_begin s_push_b f_claim f_ack s_commit holders

# A replacement never changes a job under the worker that claimed it: it becomes a job of its own, and
# does not wait to learn whether that claim commits.
permutation f_push_a f_begin f_claim s_replace f_commit holders
permutation f_push_a f_begin f_claim s_replace f_rollback holders

# Of two replacements the later one stands, and only one of them takes over from a running job.
permutation f_push_a f_begin f_replace s_replace f_commit holders
permutation f_push_a f_claim f_begin f_replace s_replace f_commit holders

# The ack of the old holder does not wait for the push that takes its key over, nor take the key away.
permutation f_push_a f_claim s_begin s_replace f_ack s_commit f_push_a holders
permutation f_push_a f_claim f_begin f_ack s_replace f_commit f_push_a holders

# A dead job's key is new again, and of two pushes only one takes it.
permutation f_push_a f_claim f_give_up s_begin s_push_b f_push_a s_commit holders

# A job that lost its key comes back without it.
permutation f_push_a f_claim s_begin s_replace f_release s_commit holders

# A revival races a new holder, either way round.
permutation f_push_a f_claim f_give_up s_begin s_push_b f_retry s_commit holders
permutation f_push_a f_claim f_give_up f_begin f_retry s_push_b f_commit holders
