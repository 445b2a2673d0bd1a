# Cases for `promtool test rules`. In each, "bad" must fire and no other series may.
rule_files: [alerts.yaml]
tests:
  - name: a short outage, and another product's, are passed over
    interval: 1m
    input_series:
      - {series: 'up{job="batchscope", instance="bad"}', values: 1 0x20}
      - {series: 'up{job="batchscope", instance="brief"}', values: 1x7 0 0 0 1x10}
      - {series: 'up{job="other", instance="other"}', values: 0x20}
    alert_rule_test:
      - alertname: BatchscopeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: batchscope, instance: bad, severity: warning}
            exp_annotations: {summary: bad does not answer on its health port.}

  - name: one restart is an upgrade
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{instance="bad"}', values: 1 2 3 4x10}
      - {series: 'process_start_time_seconds{instance="upgraded"}', values: 1 2x12}
      - {series: 'process_start_time_seconds{instance="other"}', values: 1 2 3 4x10}
      - {series: 'batchscope_seconds_since_progress{instance="bad"}', values: 0x13}
      - {series: 'batchscope_seconds_since_progress{instance="upgraded"}', values: 0x13}
    alert_rule_test:
      - alertname: BatchscopeRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad restarted 3 times in 30 minutes.}

  - name: waiting for a server is not being stuck, and is one alert for a job
    interval: 1m
    input_series:
      - {series: 'batchscope_seconds_since_progress{job="a", instance="bad"}', values: 0+60x20}
      - {series: 'batchscope_waiting_for_server{job="a", instance="bad"}', values: 0x20}
      - {series: 'batchscope_seconds_since_progress{job="b", instance="one"}', values: 0+60x20}
      - {series: 'batchscope_waiting_for_server{job="b", instance="one"}', values: 1x20}
      - {series: 'batchscope_waiting_for_server{job="b", instance="two"}', values: 1x20}
    alert_rule_test:
      - alertname: BatchscopeStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: a, instance: bad, severity: critical}
            exp_annotations: {summary: bad has made no progress for 20m 0s.}
      - alertname: BatchscopeWaitingForServer
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: b, severity: critical}
            exp_annotations: {summary: 2 of the processes of b cannot reach a server.}

  - name: bursts and a shrinking backlog are passed over
    interval: 1m
    input_series:
      - {series: 'batchscope_lag_messages{instance="bad", topic="t"}', values: 0+100x40}
      - {series: 'batchscope_lag_messages{instance="shrinking", topic="t"}', values: 9000-100x40}
      - {series: 'batchscope_lag_messages{instance="bursts", topic="t"}', values: 900x7 0 900x7 0 900x7 0 900x7 0 900x7}
    alert_rule_test:
      - alertname: BatchscopeFallingBehind
        eval_time: 39m30s
        exp_alerts:
          - exp_labels: {instance: bad, topic: t, severity: warning}
            exp_annotations: {summary: "bad is behind on t, and not catching up."}

  - name: a source that sends only now and then, and an idle replica, are not stale
    interval: 1m
    input_series:
      - {series: 'batchscope_newest_data_age_seconds{job="bad", source="condor"}', values: 0+60x30}
      - {series: 'batchscope_newest_data_age_seconds{job="bad", source="rocm"}', values: 0+60x30}
      - {series: 'batchscope_newest_data_age_seconds{job="b", instance="idle", source="host"}', values: 0+60x30}
      - {series: 'batchscope_newest_data_age_seconds{job="b", instance="busy", source="host"}', values: 10x30}
    alert_rule_test:
      - alertname: BatchscopeDataStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: bad, source: condor, severity: warning}
            exp_annotations: {summary: The newest condor data in bad is 30m 0s old.}

  - name: counters fire as they rise, and clear
    interval: 1m
    input_series:
      - {series: 'batchscope_dead_letters_total{instance="bad"}', values: 0 0 1x30}
      - {series: 'batchscope_dead_letters_total{instance="long-ago"}', values: 5x32}
      - {series: 'batchscope_old_samples_total{instance="bad"}', values: 0 0 1x30}
    alert_rule_test:
      - alertname: BatchscopeDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad refused input in the last 15 minutes.}
      - alertname: BatchscopeOldSamples
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info}
            exp_annotations: {summary: bad got samples from before the horizon.}
      - {alertname: BatchscopeDeadLetters, eval_time: 20m, exp_alerts: []}
      - {alertname: BatchscopeOldSamples, eval_time: 20m, exp_alerts: []}
