# Unit tests of the alert rules, for `promtool test rules`. One sample a minute.

rule_files:
  - ../../monitoring/alerts.yml

tests:
  - name: only a lasting wait in a queue that is not paused alerts
    interval: 1m
    input_series:
      - {series: 'queue_ext_queue_oldest_ready_age_seconds{queue="stuck"}', values: 0+60x15}
      - {series: 'queue_ext_queue_paused{queue="stuck"}', values: 0+0x15}
      - {series: 'queue_ext_queue_oldest_ready_age_seconds{queue="paused"}', values: 0+60x15}
      - {series: 'queue_ext_queue_paused{queue="paused"}', values: 1+0x15}
      - {series: 'queue_ext_queue_oldest_ready_age_seconds{queue="busy"}', values: 200+0x15}
      - {series: 'queue_ext_queue_paused{queue="busy"}', values: 0+0x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: QueueExtJobsWaiting, exp_alerts: []}
      - eval_time: 11m
        alertname: QueueExtJobsWaiting
        exp_alerts:
          - exp_labels: {queue: stuck, severity: critical}
            exp_annotations:
              summary: A job in stuck has been ready for 11m 0s
              description: Workers are down or too few, or a limit is too low. See queue_workers.

  - name: dead jobs alert until they are dealt with
    interval: 1m
    input_series:
      - {series: 'queue_ext_queue_dead{queue="mail"}', values: 0 2 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: QueueExtDeadJobs, exp_alerts: []}
      - eval_time: 1m
        alertname: QueueExtDeadJobs
        exp_alerts:
          - exp_labels: {queue: mail, severity: warning}
            exp_annotations:
              summary: "Dead jobs in mail: 2"
              description: Read their errors in queue_jobs, then queue_retry or queue_delete them.
      - {eval_time: 2m, alertname: QueueExtDeadJobs, exp_alerts: []}

  - name: a check that keeps failing alerts, one that flaps does not
    interval: 1m
    input_series:
      - {series: 'queue_ext_health_ok{datname="app", name="preload"}', values: 0+0x6}
      - {series: 'queue_ext_health_ok{datname="app", name="backlog"}', values: 0 0 0 1 0 0 0}
    alert_rule_test:
      - eval_time: 6m
        alertname: QueueExtHealthCheckFailing
        exp_alerts:
          - exp_labels: {datname: app, name: preload, severity: warning}
            exp_annotations:
              summary: The preload check fails in app
              description: queue_health() gives the cause and the remedy.
      - {eval_time: 6m, alertname: QueueExtMetricsMissing, exp_alerts: []}

  - name: silence alerts
    interval: 1m
    input_series:
      - {series: 'queue_ext_health_ok{datname="app", name="preload"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: QueueExtMetricsMissing, exp_alerts: []}
      - eval_time: 7m
        alertname: QueueExtMetricsMissing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No queue_ext metrics are arriving
              description: Check the exporter's log, its database and its role's 'watch' right.
