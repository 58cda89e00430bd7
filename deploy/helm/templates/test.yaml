apiVersion: v1
kind: Pod
metadata:
  name: {{ include "upsweep.name" . }}-test
  labels:
    {{- include "upsweep.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
spec:
  {{- include "upsweep.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "upsweep.container" . | nindent 6 }}
      env:
        - name: UPSWEEP_SERVER
          value: {{ include "upsweep.host" . }}:50051
        {{- with .Values.test.serverName }}
        - {name: UPSWEEP_TLS_NAME, value: {{ quote . }}}
        {{- end }}
        {{- if .Values.test.clientSecret }}
        - {name: UPSWEEP_TLS_CERT, value: /etc/upsweep/tls.crt}
        - {name: UPSWEEP_TLS_KEY, value: /etc/upsweep/tls.key}
        {{- end }}
      command:
        - bash
        - -euc
        - |
          flags=(--timeout=60 --device={{ if .Values.gpu.count }}gpu{{ else }}cpu{{ end }})
          {{- if not .Values.insecure }}
          flags+=(--tls)
          [[ ! -s /etc/upsweep/ca.crt ]] || flags+=(--tls-ca=/etc/upsweep/ca.crt)
          if upsweep info "${flags[@]}" &>/dev/null; then
            echo "The service answers a call that has no token."
            exit 1
          fi
          # The server's file may hold several tokens, each after a name.
          awk '{ gsub(/#.*|[,;\r]/, " ") } NF { print $NF; exit }' /etc/upsweep/token >/tmp/token
          flags+=(--token-file=/tmp/token)
          {{- end }}
          upsweep info "${flags[@]}"
          sum=$(seq 100000 | upsweep scan sum - "${flags[@]}" | tail -n 1)
          echo "The sum of 1 to 100000 is $sum."
          [[ $sum == 5000050000 ]]
      resources:
        limits: {cpu: 500m, memory: 256Mi}
      {{- if not .Values.insecure }}
      volumeMounts:
        - {name: credentials, mountPath: /etc/upsweep, readOnly: true}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - name: tmp
      emptyDir: {medium: Memory}
    - name: credentials
      projected:
        defaultMode: 0440
        sources:
          - secret:
              name: {{ include "upsweep.tlsSecret" . | quote }}
              # A public authority's certificate comes without one.
              optional: true
              items: [{key: ca.crt, path: ca.crt}]
          - secret:
              name: {{ include "upsweep.tokenSecret" . | quote }}
              items: [{key: token, path: token}]
          {{- with .Values.test.clientSecret }}
          - secret:
              name: {{ quote . }}
              items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
          {{- end }}
      {{- end }}
