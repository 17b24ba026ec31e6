{{- define "suffix" }}{{ with .Values.revision }}-{{ . }}{{ end }}{{ end }}

{{- define "revision" }}{{ .Values.revision | default "default" | quote }}{{ end }}

{{/* Empty unless the control plane is in another cluster. */}}
{{- define "remote" }}
{{- if not (has .Values.profile (list "" "default" "demo" "stable" "preview" "ambient" "remote")) }}
{{- fail (cat "unknown profile" .Values.profile) }}
{{- end }}
{{- if or (eq .Values.profile "remote") .Values.istiodRemote.enabled }}true{{ end }}
{{- end }}

{{- define "labels" -}}
app: istiod
istio: {{ ternary "istiod" "pilot" (not (empty .Values.revision)) }}
istio.io/rev: {{ include "revision" . }}
{{- end }}

{{- define "releaseLabels" -}}
{{ include "labels" . }}
release: {{ .Release.Name }}
app.kubernetes.io/name: istiod
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
