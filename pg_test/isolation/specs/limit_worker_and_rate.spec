# worker_concurrency and rate_limit count uncommitted claims too, and a rollback gives back what they took.

setup { CALL start_afresh(); }
setup { SELECT FROM queue_push_many('["a", "b", "c", "d", "e", "f"]'); }

session holder
step h_begin    { BEGIN; }
step h_claim    { SELECT claim('w', 1); }
step h_ack      { SELECT queue_ack(receipt('a')); }
step h_commit   { COMMIT; }
step h_rollback { ROLLBACK; }

session worker
step per_worker  { SELECT FROM queue_configure('default', worker_concurrency => 2); }
step overall     { SELECT FROM queue_configure('default', concurrency => 3); }
step per_day     { SELECT FROM queue_configure('default', rate_limit => 3, rate_period => '1 day'); }
step same_name   { SELECT claim('w'); }
step other_name  { SELECT claim('other'); }

# The limit belongs to the worker's name, not to a connection.
permutation per_worker h_begin h_claim same_name other_name h_commit same_name h_ack same_name
permutation per_worker h_begin h_claim same_name h_rollback same_name
permutation per_worker overall h_begin h_claim same_name other_name h_commit

# Three tokens: one to the open claim and two to the next. An ack gives none back.
permutation per_day h_begin h_claim other_name h_commit h_ack other_name
permutation per_day h_begin h_claim h_rollback other_name other_name
