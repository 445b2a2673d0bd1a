# Prometheus rules for batchscope's own processes. docs/monitoring.md has a section for each alert.
# They expect a scrape at least every minute. BatchscopeDown expects "batchscope" in the job's name.
groups:
  - name: batchscope
    rules:
      - alert: BatchscopeDown
        expr: up{job=~".*batchscope.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer on its health port."

      - alert: BatchscopeRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and batchscope_seconds_since_progress
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes."

      # Sooner than /healthz fails, or a restart would hide it.
      - alert: BatchscopeStuck
        expr: batchscope_seconds_since_progress > 300 unless batchscope_waiting_for_server == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has made no progress for {{ $value | humanizeDuration }}."

      # By job, so that one outage is not an alert for each compute node.
      - alert: BatchscopeWaitingForServer
        expr: sum by (namespace, job) (batchscope_waiting_for_server) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} of the processes of {{ $labels.job }} cannot reach a server."

      # The least lag of ten minutes, since a large poll is a burst. A backlog that shrinks needs nobody.
      - alert: BatchscopeFallingBehind
        expr: >-
          min_over_time(batchscope_lag_messages[10m]) > 100
          and min_over_time(batchscope_lag_messages[10m]) >= min_over_time(batchscope_lag_messages[10m] offset 10m)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is behind on {{ $labels.topic }}, and not catching up."

      # The freshest of a job's processes, since a replica can hold only idle partitions.
      - alert: BatchscopeDataStale
        expr: min by (namespace, job, source) (batchscope_newest_data_age_seconds{source=~"condor|host|slurm-jobs"}) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The newest {{ $labels.source }} data in {{ $labels.job }} is {{ $value | humanizeDuration }} old."

      - alert: BatchscopeDeadLetters
        expr: increase(batchscope_dead_letters_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused input in the last 15 minutes."

      - alert: BatchscopeOldSamples
        expr: increase(batchscope_old_samples_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} got samples from before the horizon."
