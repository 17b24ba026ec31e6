{{- if or (not (include "remote" .)) .Values.global.configCluster }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: istio-validator{{ include "suffix" . }}-{{ .Values.global.istioNamespace }}
  labels:
    app: istiod
    istio.io/rev: {{ include "revision" . }}
webhooks:
  - name: rev.validation.istio.io
    objectSelector:
      matchLabels:
        istio.io/rev: {{ include "revision" . }}
    clientConfig:
      service:
        name: istiod{{ include "suffix" . }}
        namespace: {{ .Values.global.istioNamespace }}
        path: /validate
    {{- if .Values.base.validationFailurePolicy }}
    failurePolicy: {{ .Values.base.validationFailurePolicy }}
    {{- else if .Release.IsInstall }}
    failurePolicy: Ignore
    {{- end }}
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [networking.istio.io, security.istio.io, telemetry.istio.io]
        apiVersions: ["*"]
        resources: ["*"]
{{- end }}
