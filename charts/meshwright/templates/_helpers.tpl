{{- define "meshwright.name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "meshwright.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "meshwright.labels" -}}
{{ include "meshwright.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "meshwright.metadata" -}}
name: {{ include "meshwright.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "meshwright.labels" . | nindent 2 }}
{{- end }}

{{- define "meshwright.scheme" -}}
{{ ternary "https" "http" .Values.tls.enabled }}
{{- end }}

{{- define "meshwright.probe" -}}
httpGet:
  path: {{ .path }}
  port: api
  scheme: {{ include "meshwright.scheme" .root | upper }}
periodSeconds: {{ .period }}
timeoutSeconds: 5
failureThreshold: {{ .failures }}
{{- end }}
