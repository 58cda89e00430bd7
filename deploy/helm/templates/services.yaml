# Headless: a client sees every replica's address, and spreads its calls itself. Kubernetes would
# balance connections, and gRPC makes all its calls over one.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "upsweep.name" . }}
  labels:
    {{- include "upsweep.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
spec:
  clusterIP: None
  selector: {{- include "upsweep.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
{{- if .Values.balancer.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "upsweep.name" . }}-balancer
  labels: {{- include "upsweep.labels" . | nindent 4 }}
  {{- with .Values.balancer.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.balancer.type }}
  # A client's connections should meet at one replica, which has its tensors and transfers.
  sessionAffinity: ClientIP
  selector: {{- include "upsweep.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
{{- end }}
