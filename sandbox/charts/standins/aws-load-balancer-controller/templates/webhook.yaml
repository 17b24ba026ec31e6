{{- $service := "aws-load-balancer-webhook-service" }}
{{- $files := (lookup "v1" "Secret" .Release.Namespace "aws-load-balancer-tls").data }}
{{- if not $files }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- $authority := genCAWithKey "aws-load-balancer-controller-ca" 3650 (genPrivateKey "ecdsa") }}
{{- $server := genSignedCertWithKey .Chart.Name nil (list $host) 3650 $authority (genPrivateKey "ecdsa") }}
{{- $files = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $server.Cert) "tls.key" (b64enc $server.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: aws-load-balancer-tls
type: kubernetes.io/tls
data: {{ toJson $files }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  labels: {{ include "labels" . }}
spec:
  selector: {{ include "labels" . }}
  ports:
    - {name: webhook-server, port: 443, targetPort: webhook-server}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: aws-load-balancer-webhook
webhooks:
  - name: vingress.elbv2.k8s.aws
    clientConfig:
      caBundle: {{ get $files "ca.crt" }}
      service: {name: {{ $service }}, namespace: {{ .Release.Namespace }}, path: /validate-networking-v1-ingress}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses]}
{{- if .Values.enableServiceMutatorWebhook }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: aws-load-balancer-webhook
webhooks:
  - name: mservice.elbv2.k8s.aws
    clientConfig:
      caBundle: {{ get $files "ca.crt" }}
      service: {name: {{ $service }}, namespace: {{ .Release.Namespace }}, path: /mutate-v1-service}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [{{ .Chart.Name }}]}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [services]}
{{- end }}
