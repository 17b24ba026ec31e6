{{- if .Values.defaultRevision }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: istiod-default-validator
  labels:
    app: istiod
    istio.io/rev: {{ .Values.defaultRevision | quote }}
webhooks:
  - name: validation.istio.io
    clientConfig:
      service:
        name: {{ printf "istiod-%s" .Values.defaultRevision | trimSuffix "-default" }}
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
