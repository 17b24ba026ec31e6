{{- $ours := dict "key" "istio.io/rev" "operator" "In" "values" (list (.Values.revision | default "default")) }}
{{- $noRevision := dict "key" "istio.io/rev" "operator" "DoesNotExist" }}
{{- $enabled := dict "key" "istio-injection" "operator" "In" "values" (list "enabled") }}
{{- $unlabelled := dict "key" "istio-injection" "operator" "DoesNotExist" }}
{{- $willing := dict "key" "sidecar.istio.io/inject" "operator" "NotIn" "values" (list "false") }}
{{- $asking := dict "key" "sidecar.istio.io/inject" "operator" "In" "values" (list "true") }}
{{- /* Each case: its name, what it asks of the namespace, and what of the pod. */}}
{{- $cases := list
  (list "rev.namespace" (list $ours $unlabelled) (list $willing))
  (list "rev.object" (list $noRevision $unlabelled) (list $willing $ours)) }}
{{- if not .Values.revision }}
{{- $cases = concat $cases (list
  (list "namespace" (list $enabled) (list $willing))
  (list "object" (list $noRevision $unlabelled) (list $asking $noRevision))) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: istio-sidecar-injector{{ include "suffix" . }}
  labels:
    app: sidecar-injector
    istio.io/rev: {{ include "revision" . }}
webhooks:
  {{- range $cases }}
  - name: {{ first . }}.sidecar-injector.istio.io
    namespaceSelector: {matchExpressions: {{ index . 1 | toJson }}}
    objectSelector: {matchExpressions: {{ last . | toJson }}}
    clientConfig:
      service:
        name: istiod{{ include "suffix" $ }}
        namespace: {{ $.Release.Namespace }}
        path: {{ $.Values.istiodRemote.injectionPath }}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  {{- end }}
