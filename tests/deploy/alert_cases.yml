# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files: [../../deploy/helm/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - name: One replica is not ready, and then neither is.
    interval: 1m
    input_series:
      - {series: 'upsweep_ready{job="upsweep", instance="a"}', values: 0x20}
      - {series: 'upsweep_ready{job="upsweep", instance="b"}', values: 1x10 0x9}
    alert_rule_test:
      - {eval_time: 12m, alertname: UpsweepDown}
      - eval_time: 13m
        alertname: UpsweepDown
        exp_alerts:
          - exp_labels: {severity: critical, job: upsweep}
            exp_annotations: {summary: "No replica of upsweep is ready."}

  - name: The last replica vanishes, while another job's runs.
    interval: 1m
    input_series:
      - {series: 'upsweep_ready{job="upsweep", instance="a"}', values: 1x10 stale}
      - {series: 'upsweep_ready{job="other", instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: UpsweepDown}
      - eval_time: 13m
        alertname: UpsweepDown
        exp_alerts:
          - exp_labels: {severity: critical, job: upsweep}
            exp_annotations: {summary: "No replica of upsweep is ready."}

  - name: A replica does not answer.
    interval: 1m
    input_series:
      - {series: 'up{job="upsweep", instance="a"}', values: 0x20}
      - {series: 'up{job="upsweep", instance="b"}', values: 1x20}
      - {series: 'upsweep_ready{job="upsweep", instance="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: UpsweepReplicaDown}
      - eval_time: 10m
        alertname: UpsweepReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a}
            exp_annotations: {summary: "a does not answer, or is not ready."}

  - name: A replica answers, but never becomes ready.
    interval: 1m
    input_series:
      - {series: 'up{job="upsweep", instance="a"}', values: 1x20}
      - {series: 'upsweep_ready{job="upsweep", instance="a"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: UpsweepReplicaDown}
      - eval_time: 10m
        alertname: UpsweepReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a}
            exp_annotations: {summary: "a does not answer, or is not ready."}

  - name: One scrape sees a failed GPU before the restart.
    interval: 1m
    input_series:
      - {series: 'upsweep_device_healthy{job="upsweep", instance="a", device="gpu0"}', values: 1x4 0 stale 1x30}
      - {series: 'upsweep_device_healthy{job="upsweep", instance="a", device="cpu"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: UpsweepDeviceFailed}
      - eval_time: 15m
        alertname: UpsweepDeviceFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a, device: gpu0}
            exp_annotations: {summary: "gpu0 of a failed."}
      - {eval_time: 25m, alertname: UpsweepDeviceFailed}

  - name: A replica restarts again and again.
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="upsweep", instance="a"}', values: 0x4 300x4 600x4 900x50}
    alert_rule_test:
      - {eval_time: 14m, alertname: UpsweepRestarting}
      - eval_time: 16m
        alertname: UpsweepRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a}
            exp_annotations: {summary: "a restarted 3 times in 30 minutes."}
      - {eval_time: 50m, alertname: UpsweepRestarting}

  - name: Callers make errors throughout, and then the server does.
    interval: 1m
    input_series:
      - {series: 'upsweep_requests_total{job="upsweep", instance="a", code="INVALID_ARGUMENT"}', values: 0+600x60}
      - {series: 'upsweep_requests_total{job="upsweep", instance="a", code="OK"}', values: 0+300x60}
      - {series: 'upsweep_requests_total{job="upsweep", instance="a", code="INTERNAL"}', values: 0x20 100+100x39}
    alert_rule_test:
      - {eval_time: 29m, alertname: UpsweepFailingCalls}
      - eval_time: 35m
        alertname: UpsweepFailingCalls
        exp_alerts:
          - exp_labels: {severity: critical, job: upsweep}
            exp_annotations: {summary: "10% of the calls to upsweep fail in the server."}

  - name: One limit refuses many calls, and another a few.
    interval: 1m
    input_series:
      - {series: 'upsweep_requests_total{job="upsweep", instance="a"}', values: 0+1000x30}
      - {series: 'upsweep_refusals_total{job="upsweep", instance="a", limit="max_calls"}', values: 0+50x30}
      - {series: 'upsweep_refusals_total{job="upsweep", instance="a", limit="max_bins"}', values: 0+5x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: UpsweepRefusingCalls}
      - eval_time: 15m
        alertname: UpsweepRefusingCalls
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, limit: max_calls}
            exp_annotations: {summary: "max_calls refuses 5% of the calls to upsweep."}

  - name: One replica is busy, and then both are.
    interval: 1m
    input_series:
      - {series: 'upsweep_utilization_ratio{job="upsweep", instance="a"}', values: 1x60}
      - {series: 'upsweep_utilization_ratio{job="upsweep", instance="b"}', values: 0.5x20 0.9x39}
    alert_rule_test:
      - {eval_time: 35m, alertname: UpsweepSaturated}
      - eval_time: 45m
        alertname: UpsweepSaturated
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep}
            exp_annotations: {summary: "The replicas of upsweep are 95% busy."}

  - name: Calls wait long on one replica, and run long on another.
    interval: 1m
    input_series:
      - {series: 'upsweep_stage_duration_seconds_sum{job="upsweep", instance="a", stage="queue"}', values: 0+50x30}
      - {series: 'upsweep_stage_duration_seconds_count{job="upsweep", instance="a", stage="queue"}', values: 0+100x30}
      - {series: 'upsweep_stage_duration_seconds_sum{job="upsweep", instance="b", stage="queue"}', values: 0+1x30}
      - {series: 'upsweep_stage_duration_seconds_count{job="upsweep", instance="b", stage="queue"}', values: 0+100x30}
      - {series: 'upsweep_stage_duration_seconds_sum{job="upsweep", instance="b", stage="run"}', values: 0+500x30}
      - {series: 'upsweep_stage_duration_seconds_count{job="upsweep", instance="b", stage="run"}', values: 0+100x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: UpsweepSlowQueue}
      - eval_time: 15m
        alertname: UpsweepSlowQueue
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a}
            exp_annotations: {summary: "Calls to a wait 500ms for a device, on average."}

  - name: Resident tensors fill a GPU. The CPU has no room for any.
    interval: 1m
    input_series:
      - {series: 'upsweep_resident_bytes{job="upsweep", instance="a", device="gpu0"}', values: 80x20 95x20}
      - {series: 'upsweep_resident_capacity_bytes{job="upsweep", instance="a", device="gpu0"}', values: 100x41}
      - {series: 'upsweep_resident_bytes{job="upsweep", instance="a", device="cpu"}', values: 0x41}
      - {series: 'upsweep_resident_capacity_bytes{job="upsweep", instance="a", device="cpu"}', values: 0x41}
    alert_rule_test:
      - {eval_time: 35m, alertname: UpsweepResidentMemoryFull}
      - eval_time: 36m
        alertname: UpsweepResidentMemoryFull
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a, device: gpu0}
            exp_annotations: {summary: "Resident tensors fill 95% of their room on gpu0 of a."}

  - name: Memory nears the budget.
    interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{job="upsweep", instance="a"}', values: 80x10 95x10}
      - {series: 'upsweep_memory_budget_bytes{job="upsweep", instance="a"}', values: 100x21}
    alert_rule_test:
      - {eval_time: 15m, alertname: UpsweepMemoryHigh}
      - eval_time: 16m
        alertname: UpsweepMemoryHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a}
            exp_annotations: {summary: "a uses 95% of its memory."}

  - name: The tokens stay bad, while the certificate is only between two writes.
    interval: 1m
    input_series:
      - {series: 'upsweep_credentials_stale{job="upsweep", instance="a", kind="tokens"}', values: 1x10}
      - {series: 'upsweep_credentials_stale{job="upsweep", instance="a", kind="tls"}', values: 0x3 1 1 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: UpsweepCredentialsStale}
      - eval_time: 5m
        alertname: UpsweepCredentialsStale
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep, instance: a, kind: tokens}
            exp_annotations: {summary: "a cannot load its new tokens files, and serves with the old."}

  - name: The certificate has 14 days and 10 minutes left, and is renewed.
    interval: 1m
    input_series:
      - {series: 'upsweep_certificate_expiry_timestamp_seconds{job="upsweep", instance="a"}', values: 1210200x20 9000000x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: UpsweepCertificateExpiring}
      - eval_time: 11m
        alertname: UpsweepCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, job: upsweep}
            exp_annotations: {summary: "The certificate of upsweep expires within 14 days, or has expired."}
      - {eval_time: 25m, alertname: UpsweepCertificateExpiring}
