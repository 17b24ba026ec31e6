{{- $name := .Values.deployment.instance_name }}
{{- $selector := dict "app.kubernetes.io/name" "kiali" "app.kubernetes.io/instance" $name }}
{{- $password := dig "grafana" "auth" "password" "" .Values.external_services }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  config.yaml: {{ toJson .Values | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: http, port: {{ .Values.server.port }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector .Values.deployment.pod_labels | toJson }}
      annotations: {{ toJson .Values.deployment.pod_annotations }}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - {name: kiali, image: quay.io/kiali/kiali}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- range $volume, $value := dict "signing-key" .Values.login_token.signing_key "grafana-password" $password }}
        {{- if hasPrefix "secret:" $value }}
        - {name: {{ $volume }}, secret: {secretName: {{ index (splitList ":" $value) 1 }}}}
        {{- end }}
        {{- end }}
