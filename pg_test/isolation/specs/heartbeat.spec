# A heartbeat waits for nobody. t has a timeout, and no heartbeat takes its lease past that.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_configure('default', backoff => '1 hour'), queue_push_many('["a", "b"]'); }
setup { SELECT FROM claim('w'); }

session heart
step h_begin  { BEGIN; }
step h_beat   { SELECT heartbeat('a', 'b'); }
step h_start  { CALL push('t', 'timeout', '2 seconds'); SELECT claim('w'); }
step h_beat_t { SELECT heartbeat('t'); }
step h_ack_t  { SELECT queue_ack(receipt('t')); }
step h_commit { COMMIT; }

session other
step o_begin    { BEGIN; }
step o_ack      { SELECT queue_ack(receipt('a')); }
step o_cancel   { SELECT queue_cancel(id('a')); }
step o_outlive  { CALL outlive_jobs(); }
step o_hold_t   { SELECT queue_checkpoint(receipt('t'), 'step', '1'); }
step o_time_out { SELECT FROM queue_maintain(); }
step o_commit   { COMMIT; }
step o_rollback { ROLLBACK; }
step jobs       { SELECT jobs(); }

permutation o_begin o_ack h_beat o_commit h_beat
permutation o_begin o_cancel h_beat o_commit h_beat
permutation o_begin o_cancel h_beat o_rollback h_beat
permutation h_begin h_beat o_cancel h_commit h_beat

# A heartbeat that was in time holds the timeout up until it commits, and no longer.
permutation h_start h_begin h_beat_t o_outlive o_time_out jobs h_commit h_beat_t h_ack_t o_time_out jobs

# One that is late changes nothing, whatever becomes of the transaction that ends the attempt.
permutation h_start o_outlive o_begin o_time_out h_beat_t o_rollback h_beat_t o_time_out h_beat_t jobs

# Nor does a call count that has waited for the job until after its timeout.
permutation h_start o_begin o_hold_t h_ack_t o_outlive o_rollback jobs
