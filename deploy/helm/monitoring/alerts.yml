# What to do about each is in docs/operations.md. The chart gives the job its release's name.
groups:
  - name: upsweep
    rules:
      - alert: UpsweepDown
        expr: sum by (job) (upsweep_ready{job="upsweep"}) == 0 or absent(upsweep_ready{job="upsweep"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.job }} is ready."

      - alert: UpsweepReplicaDown
        expr: up{job="upsweep"} unless upsweep_ready{job="upsweep"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is not ready."

      # The replica exits soon after, so one sample must be enough, and must be remembered.
      - alert: UpsweepDeviceFailed
        expr: min_over_time(upsweep_device_healthy{job="upsweep"}[15m]) == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} failed."

      - alert: UpsweepRestarting
        expr: changes(process_start_time_seconds{job="upsweep"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes."

      # The other codes are the caller's doing, or a limit's.
      - alert: UpsweepFailingCalls
        expr: |
          sum by (job) (rate(upsweep_requests_total{job="upsweep", code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DATA_LOSS"}[5m]))
            / sum by (job) (rate(upsweep_requests_total{job="upsweep"}[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.job }} fail in the server."

      - alert: UpsweepRefusingCalls
        expr: |
          sum by (job, limit) (rate(upsweep_refusals_total{job="upsweep"}[5m]))
            / on (job) group_left sum by (job) (rate(upsweep_requests_total{job="upsweep"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.limit }} refuses {{ $value | humanizePercentage }} of the calls to {{ $labels.job }}."

      - alert: UpsweepSaturated
        expr: avg by (job) (avg_over_time(upsweep_utilization_ratio{job="upsweep"}[5m])) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The replicas of {{ $labels.job }} are {{ $value | humanizePercentage }} busy."

      - alert: UpsweepSlowQueue
        expr: |
          sum by (job, instance) (rate(upsweep_stage_duration_seconds_sum{job="upsweep", stage="queue"}[5m]))
            / sum by (job, instance) (rate(upsweep_stage_duration_seconds_count{job="upsweep", stage="queue"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.instance }} wait {{ $value | humanizeDuration }} for a device, on average."

      - alert: UpsweepResidentMemoryFull
        expr: upsweep_resident_bytes{job="upsweep"} / upsweep_resident_capacity_bytes{job="upsweep"} > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Resident tensors fill {{ $value | humanizePercentage }} of their room on {{ $labels.device }} of {{ $labels.instance }}."

      - alert: UpsweepMemoryHigh
        expr: process_resident_memory_bytes{job="upsweep"} / upsweep_memory_budget_bytes{job="upsweep"} > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory."

      - alert: UpsweepCredentialsStale
        expr: upsweep_credentials_stale{job="upsweep"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load its new {{ $labels.kind }} files, and serves with the old."

      - alert: UpsweepCertificateExpiring
        expr: min by (job) (upsweep_certificate_expiry_timestamp_seconds{job="upsweep"}) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.job }} expires within 14 days, or has expired."
