# Prometheus rules. docs/operations.md says what to do about each alert.
groups:
  - name: py-scheduler
    rules:
      - alert: PySchedulerNoLeader
        expr: absent(leader_election_master_status{name="py-scheduler"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica of py-scheduler leads, so its pods are not being bound."}
      - alert: PySchedulerStaleWatch
        expr: max by (resource) (py_scheduler_watch_age_seconds{}) > 90
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "py-scheduler has lost sight of {{ $labels.resource }}."}
      - alert: PySchedulerShortGang
        expr: sum(py_scheduler_short_gangs{}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A gang holds nodes but is below its minimum."}
      - alert: PySchedulerErrors
        # Other schedulers export this metric too, so only the targets that export one of ours count.
        expr: >-
          sum(rate(scheduler_schedule_attempts_total{result="error"}[5m])
          and ignoring (result, profile) py_scheduler_short_gangs{}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Binds keep being refused, or a plugin keeps failing."}
      - alert: PySchedulerRollbacks
        expr: sum(increase(py_scheduler_rollbacks_total{}[1h])) > 2
        labels: {severity: warning}
        annotations: {summary: "Partly bound gangs keep being rolled back."}
