{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "meshwright.selector" . | nindent 6 }}
  endpoints:
    - port: {{ include "meshwright.scheme" . }}
      scheme: {{ include "meshwright.scheme" . }}
      path: /metrics
      {{- if .Values.tls.enabled }}
      tlsConfig:
        {{- with .Values.metrics.serviceMonitor.tlsConfig }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        serverName: {{ include "meshwright.name" . }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ quote .Values.tls.secretName }}, key: ca.crt}
        {{- end }}
      {{- end }}
{{- end }}
