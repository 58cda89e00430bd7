apiVersion: 1
providers:
  - name: upsweep
    type: file
    options:
      path: /etc/grafana/dashboards
