{{- if not (or .Values.insecure .Values.token.existingSecret) }}
{{- $name := include "upsweep.tokenSecret" . }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "upsweep.labels" . | nindent 4 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 43 | b64enc) $kept | quote }}
{{- end }}
