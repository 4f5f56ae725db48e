# Prometheus alert rules over the metrics of queries.yml. List this file under `rule_files`,
# and set the thresholds to what your queues promise.

groups:
  - name: queue_ext
    rules:
      - alert: QueueExtJobsWaiting
        expr: queue_ext_queue_oldest_ready_age_seconds > 300 unless queue_ext_queue_paused == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A job in {{ $labels.queue }} has been ready for {{ $value | humanizeDuration }}
          description: Workers are down or too few, or a limit is too low. See queue_workers.

      - alert: QueueExtDeadJobs
        expr: queue_ext_queue_dead > 0
        labels:
          severity: warning
        annotations:
          summary: "Dead jobs in {{ $labels.queue }}: {{ $value }}"
          description: Read their errors in queue_jobs, then queue_retry or queue_delete them.

      - alert: QueueExtHealthCheckFailing
        expr: queue_ext_health_ok == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.name }} check fails in {{ $labels.datname }}
          description: queue_health() gives the cause and the remedy.

      # Without this one, a broken exporter would silence the three above.
      - alert: QueueExtMetricsMissing
        expr: absent(queue_ext_health_ok)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No queue_ext metrics are arriving
          description: Check the exporter's log, its database and its role's 'watch' right.
