{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "upsweep.name" . }}
  labels: {{- include "upsweep.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "upsweep.selector" . | nindent 6 }}
  {{- if .Values.insecure }}
  # A mesh's proxy must reach its control plane.
  policyTypes: [Ingress]
  {{- else }}
  # The server opens no connection, so no rule lets one out.
  policyTypes: [Ingress, Egress]
  {{- end }}
  ingress:
    - ports: [{port: 50051}]
      from:
        {{- toYaml .Values.networkPolicy.clients | nindent 8 }}
        - podSelector:
            matchLabels:
              app.kubernetes.io/instance: {{ .Release.Name | quote }}
              app.kubernetes.io/component: test
    - ports: [{port: 9464}]
      from: {{- toYaml .Values.networkPolicy.scrapers | nindent 8 }}
{{- end }}
