# Batch calls take their jobs in one fixed order, so they cannot deadlock each other.
#
# The middle job is held while both calls start. Were they to come from opposite ends, each would
# hold one end by the time that the middle is let go.

setup { CALL start_afresh(); }
setup
{
    -- Claim order, lease order and the rows' places in the table are all the reverse of id order.
    SELECT FROM queue_push('"a"', priority => 3);
    SELECT FROM queue_push('"b"', priority => 2);
    SELECT FROM queue_push('"c"', priority => 1);
    SELECT FROM claim('w', 1);
    SELECT FROM claim('w', 1);
    SELECT FROM claim('w', 1);
}

session middle
step m_hold_b { BEGIN; SELECT queue_extend(receipt('b'), '1 hour'); }
step m_hold_a { BEGIN; SELECT queue_extend(receipt('a'), '1 hour'); }
step m_hold_x { BEGIN; SELECT queue_extend(receipt('x'), '1 hour'); }
step m_ack_c  { SELECT queue_ack(receipt('c')); }
step m_let_go { ROLLBACK; }

session up
step u_keep    { SELECT FROM queue_configure('default', keep_done => '1 day'); }
step u_start_x { SELECT FROM queue_push('"x"', 'other'); SELECT claim('w', queue => 'other'); }
step u_ack_ax  { SELECT queue_ack_many(ARRAY[receipt('a'), receipt('x')]); }
step u_ack_abc { SELECT queue_ack_many(ARRAY[receipt('a'), receipt('b'), receipt('c')]); }

session down
step d_ack_cba { SELECT queue_ack_many(ARRAY[receipt('c'), receipt('b'), receipt('a')]); }
step d_expire  { SELECT queue_expire_worker('w'); }
step d_purge   { SELECT queue_purge('default', 'all'); }
step jobs      { SELECT jobs(); }

permutation m_hold_b u_ack_abc d_ack_cba(u_ack_abc) m_let_go jobs
permutation u_keep m_hold_b u_ack_abc d_ack_cba(u_ack_abc) m_let_go jobs
permutation m_hold_b u_ack_abc d_expire(u_ack_abc) m_let_go jobs
permutation m_hold_b u_ack_abc d_purge(u_ack_abc) m_let_go jobs

# A call that waits for one job has not helped itself to the later ones.
permutation m_hold_a d_ack_cba m_ack_c m_let_go jobs
permutation m_hold_a d_purge m_ack_c m_let_go jobs

# Since its claim a has become a job to keep, while x is still one to delete.
permutation u_start_x u_keep m_hold_x u_ack_ax d_expire(u_ack_ax) m_let_go jobs
