global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts select this job by its name.
  - job_name: upsweep
    dns_sd_configs:
      - names: [upsweep]
        type: A
        port: 9464
        refresh_interval: 5s
