SET TimeZone = 'UTC';
SET DateStyle = ISO;
-- The clock is set by hand, and queue_maintain() stands in for the background worker.
SET queue_ext.schedule_clock = '2091-01-10 12:00+00';

-- A schedule answers with its next run.
SELECT queue_schedule('report', '30 2 * * *', '{"kind": "daily"}', queue => 'reports',
                      timezone => 'Europe/Berlin', priority => 3);
SELECT queue_schedule('ping', '@hourly', '"ping"', overlap => true);
SELECT * FROM queue_schedules ORDER BY name;

-- The ticks missed since the last pass become one job.
SET queue_ext.schedule_clock = '2091-01-11 01:30+00';
SELECT queue_maintain() AS ignore \gset
SELECT name, next_run_at, job.queue, job.payload, job.priority, job.state
FROM queue_schedules JOIN queue_jobs AS job ON id = last_job_id ORDER BY name;
SELECT last_run_at FROM queue_schedules WHERE name = 'report';

-- Unless it may overlap, a schedule skips its tick while its last job is unfinished.
SET queue_ext.schedule_clock = '2091-01-12 01:30+00';
SELECT queue_maintain() AS ignore \gset
SELECT queue, ready FROM queue_stats ORDER BY queue;

-- The same name replaces the schedule.
SELECT queue_schedule('report', '0 6 * * mon', '{"kind": "weekly"}');
SELECT name, cron, timezone, queue, payload, priority FROM queue_schedules ORDER BY name;

-- A removed schedule pushes no more, and leaves its jobs.
SELECT queue_unschedule('ping') AS removed, queue_unschedule('ping') AS again;
SET queue_ext.schedule_clock = '2091-01-13 01:30+00';
SELECT queue_maintain() AS ignore \gset
SELECT queue, ready FROM queue_stats ORDER BY queue;
