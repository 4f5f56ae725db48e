-- PgQ hands out whole batches, cut by ticks, and has no ack for one job. Each client has a queue
-- of its own and ticks it after every push, so it never waits for a ticker and has no backlog.

-- name: install
CREATE EXTENSION pgq;
CREATE FUNCTION tick_and_open_batch(queue text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgq.ticker(queue);
    RETURN pgq.next_batch(queue, 'worker');
END $$

-- name: version
SELECT extversion FROM pg_extension WHERE extname = 'pgq'

-- name: setup
SELECT pgq.create_queue(queue), pgq.set_queue_config(queue, 'ticker_max_count', '1'),
       pgq.register_consumer(queue, 'worker')
FROM generate_series(0, 15) AS i, concat('q', i) AS queue

-- name: queue
'q' || :client_id

-- name: claim
SELECT count(pgq.insert_event({queue}, 'job', payload)) FROM unnest(:payloads::text[]) AS payload;
SELECT count(*) AS got, max(batch) AS handles, string_agg(ev_data, '') AS received
FROM tick_and_open_batch({queue}) AS batch, pgq.get_batch_events(batch)

-- name: ack
SELECT pgq.finish_batch(:handles) * {batch} AS acked, {tally}

-- name: push

-- name: census
SELECT sum(pending_events), count(current_batch) FROM pgq.get_consumer_info()
