-- Jobs that are suspended or have an expiry, on queue_ext.sql. `marked` counts those of that kind.

-- name: load/suspended
-- Every other job has a deadline, one to two days away. A commit suspends few enough jobs to leave
-- nothing for the background worker.
DO $$
DECLARE
    owed int;
    got int;
BEGIN
    FOR start IN {first}..{last} BY 500 LOOP
        owed := least(500, {last} - start + 1);
        PERFORM queue_push_many(
            (SELECT jsonb_agg({payload}::jsonb) FROM generate_series(1, owed)), {queue});
        COMMIT;
        -- A claim comes short if another loader takes these jobs, and leaves its own.
        WHILE owed > 0 LOOP
            PERFORM queue_await(receipt, 'approval', CASE WHEN id % 2 = 0 THEN {a_day_or_two} END)
            FROM queue_claim('worker', owed, {queue}, lease => '1 hour', wait => '10 s');
            GET DIAGNOSTICS got = ROW_COUNT;
            ASSERT got > 0, 'a pushed job could not be claimed';
            owed := owed - got;
            COMMIT;
        END LOOP;
    END LOOP;
END $$

-- name: a_day_or_two
(1 + random()) * interval '24 hours'

-- name: load/passed_over
-- Every other job is delayed, and the rest are ready but less urgent than any of the loop's.
SELECT count(*) FROM queue_push_jobs((
    SELECT jsonb_agg(jsonb_build_object(
        'payload', {payload}::jsonb, 'queue', {queue}, 'expires_in', {expires_in},
        'priority', i % 2, 'delay', CASE WHEN i % 2 = 0 THEN '12 hours' END
    )) FROM {series}
))

-- name: load/own
SELECT count(*) FROM queue_push_jobs((
    SELECT jsonb_agg(jsonb_build_object(
        'payload', {payload}::jsonb, 'queue', {queue}, 'expires_in', {expires_in}
    )) FROM {series}
))

-- name: push/own
SELECT count(*) FROM queue_push_jobs(:jobs)

-- name: expires_in
NULL

-- name: expires_in/in_days
{a_day_or_two}

-- name: expires_in/in_an_hour
'1 hour'

-- name: marked
SELECT count(*) FILTER (WHERE state = 'blocked' AND awaiting = 'approval'),
       count(*) FILTER (WHERE expires_at > now() AND attempt = 0)
FROM queue_jobs WHERE queue = {queue}
