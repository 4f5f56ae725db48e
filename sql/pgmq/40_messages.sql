-- Sending, reading and finishing messages. A number for `delay` or `vt` is seconds from now.

CREATE FUNCTION pgmq.send(queue_name text, msg jsonb) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send(queue_name text, msg jsonb, headers jsonb) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send(queue_name text, msg jsonb, delay integer) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send(queue_name text, msg jsonb, delay timestamptz) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send(queue_name text, msg jsonb, headers jsonb, delay integer) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send(queue_name text, msg jsonb, headers jsonb, delay timestamptz) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';

CREATE FUNCTION pgmq.send_batch(queue_name text, msgs jsonb[]) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send_batch(queue_name text, msgs jsonb[], headers jsonb[]) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send_batch(queue_name text, msgs jsonb[], delay integer) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send_batch(queue_name text, msgs jsonb[], delay timestamptz) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send_batch(queue_name text, msgs jsonb[], headers jsonb[], delay integer) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';
CREATE FUNCTION pgmq.send_batch(queue_name text, msgs jsonb[], headers jsonb[], delay timestamptz) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_send';

CREATE FUNCTION pgmq.read(queue_name text, vt integer, qty integer, conditional jsonb = '{}')
RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read';
CREATE FUNCTION pgmq.read_with_poll(
    queue_name text, vt integer, qty integer, max_poll_seconds integer = 5, poll_interval_ms integer = 100,
    conditional jsonb = '{}'
) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read';
CREATE FUNCTION pgmq.pop(queue_name text, qty integer = 1) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_pop';

CREATE FUNCTION pgmq.read_grouped(queue_name text, vt integer, qty integer) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read_grouped';
CREATE FUNCTION pgmq.read_grouped_with_poll(
    queue_name text, vt integer, qty integer, max_poll_seconds integer = 5, poll_interval_ms integer = 100
) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read_grouped';
CREATE FUNCTION pgmq.read_grouped_rr(queue_name text, vt integer, qty integer) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read_grouped_rr';
CREATE FUNCTION pgmq.read_grouped_rr_with_poll(
    queue_name text, vt integer, qty integer, max_poll_seconds integer = 5, poll_interval_ms integer = 100
) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read_grouped_rr';
CREATE FUNCTION pgmq.read_grouped_head(queue_name text, vt integer, qty integer) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read_grouped_head';
CREATE FUNCTION pgmq.read_grouped_head_with_poll(
    queue_name text, vt integer, qty integer, max_poll_seconds integer = 5, poll_interval_ms integer = 100
) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_read_grouped_head';

CREATE FUNCTION pgmq.delete(queue_name text, msg_id bigint) RETURNS boolean
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_delete';
CREATE FUNCTION pgmq.delete(queue_name text, msg_ids bigint[]) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_delete_many';
CREATE FUNCTION pgmq.archive(queue_name text, msg_id bigint) RETURNS boolean
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_archive';
CREATE FUNCTION pgmq.archive(queue_name text, msg_ids bigint[]) RETURNS SETOF bigint
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_archive_many';

CREATE FUNCTION pgmq.set_vt(queue_name text, msg_id bigint, vt integer) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_set_vt';
CREATE FUNCTION pgmq.set_vt(queue_name text, msg_id bigint, vt timestamptz) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_set_vt';
CREATE FUNCTION pgmq.set_vt(queue_name text, msg_ids bigint[], vt integer) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_set_vt';
CREATE FUNCTION pgmq.set_vt(queue_name text, msg_ids bigint[], vt timestamptz) RETURNS SETOF pgmq.message_record
    LANGUAGE c COST 100 AS 'MODULE_PATHNAME', 'queue_ext_pgmq_set_vt';
