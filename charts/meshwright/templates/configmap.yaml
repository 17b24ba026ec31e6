{{- if .Values.config.text }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
data:
  config.toml: {{ quote .Values.config.text }}
{{- end }}
