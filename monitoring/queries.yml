# Queries for Prometheus's postgres_exporter:
#
#     prometheus-postgres-exporter --extend.query-path=queries.yml
#
# Connect it to the database that has the extension, as a role with the 'watch' right.
# If the extension's schema is not on that role's search_path, add it there.
#
# Each query is cheap at any size. Above 100,000 jobs, the large numbers of the first are estimates.

queue_ext_queue:
  query: |
    SELECT current_database() AS datname, queue,
           scheduled, blocked, ready, running, done, dead, cancelled,
           coalesce(extract(epoch FROM oldest_ready_age), 0)::float8 AS oldest_ready_age_seconds,
           paused::int AS paused
    FROM queue_summary
  metrics:
    - datname: {usage: LABEL, description: Database}
    - queue: {usage: LABEL, description: Queue}
    - scheduled: {usage: GAUGE, description: Jobs that are not due yet}
    - blocked: {usage: GAUGE, description: Jobs that wait for their group or for other jobs}
    - ready: {usage: GAUGE, description: Jobs that can be claimed}
    - running: {usage: GAUGE, description: Jobs under a lease}
    - done: {usage: GAUGE, description: Acked jobs that are still stored}
    - dead: {usage: GAUGE, description: Dead jobs that are still stored}
    - cancelled: {usage: GAUGE, description: Cancelled jobs that are still stored}
    - oldest_ready_age_seconds: {usage: GAUGE, description: How long the oldest ready job has waited}
    - paused: {usage: GAUGE, description: 1 if the queue is paused}

# Needs shared_preload_libraries. The totals start again with the server.
queue_ext_jobs:
  query: |
    SELECT current_database() AS datname, queue,
           pushed AS pushed_total, claimed AS claimed_total, done AS done_total,
           retried AS retried_total, dead AS dead_total
    FROM queue_counters
  metrics:
    - datname: {usage: LABEL, description: Database}
    - queue: {usage: LABEL, description: Queue}
    - pushed_total: {usage: COUNTER, description: Jobs pushed}
    - claimed_total: {usage: COUNTER, description: Jobs handed to a worker}
    - done_total: {usage: COUNTER, description: Jobs acked}
    - retried_total: {usage: COUNTER, description: Attempts that ended in a retry}
    - dead_total: {usage: COUNTER, description: Jobs that ended dead}

queue_ext_health:
  query: |
    SELECT current_database() AS datname, name, ok::int AS ok FROM queue_health()
  metrics:
    - datname: {usage: LABEL, description: Database}
    - name: {usage: LABEL, description: Health check}
    - ok: {usage: GAUGE, description: 1 if the check passes}
