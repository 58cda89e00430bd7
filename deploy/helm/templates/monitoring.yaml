{{- $labels := merge (include "upsweep.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if and .Values.monitoring.prometheus (include "upsweep.hasOperator" .) }}
{{- /* Each release is a job of its own, so that its alerts do not see another's replicas. */}}
{{- $job := printf "%s/%s" .Release.Namespace (include "upsweep.name" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "upsweep.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "upsweep.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # A replica whose GPU has failed shows it only while it drains.
      interval: 10s
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "upsweep.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "monitoring/alerts.yml" | replace "job=\"upsweep\"" (printf "job=%q" $job) | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "upsweep.name" . }}-dashboard
  labels: {{- merge $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  upsweep.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
