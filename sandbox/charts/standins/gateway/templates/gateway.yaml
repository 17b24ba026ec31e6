{{- $name := .Values.name | default .Release.Name }}
{{- $selector := merge (pick .Values.labels "app" "istio") (dict "app" $name "istio" (trimPrefix "istio-" $name)) }}
{{- $labels := merge (dict "app.kubernetes.io/name" $name "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/version" .Chart.AppVersion) $selector .Values.labels }}
{{- with .Values.networkGateway }}{{ $_ := set $labels "topology.istio.io/network" . }}{{ end }}
{{- $podLabels := merge (dict "sidecar.istio.io/inject" "true") $labels }}
{{- with .Values.revision }}{{ $_ := set $podLabels "istio.io/rev" . }}{{ end }}
{{- $account := .Values.serviceAccount.name | default (ternary $name "default" .Values.serviceAccount.create) }}
{{- $service := .Values.service }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
  annotations: {{ toJson .Values.annotations }}
spec:
  {{- if and (not .Values.autoscaling.enabled) (hasKey .Values "replicaCount") }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $podLabels }}
      annotations: {{ merge (dict "inject.istio.io/templates" "gateway") .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ $account }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: istio-proxy
          image: auto
          resources: {{ toJson .Values.resources }}
          {{- with .Values.env }}
          env:
            {{- range $variable, $value := . }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
            {{- end }}
          {{- end }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}
{{- if ne $service.type "None" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
  annotations: {{ merge (dict) $service.annotations .Values.annotations | toJson }}
spec:
  type: {{ $service.type }}
  selector: {{ toJson $selector }}
  {{- range $field := list "loadBalancerIP" "loadBalancerClass" "loadBalancerSourceRanges" "externalTrafficPolicy" }}
  {{- with get $service $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if .Values.networkGateway }}
  ports:
    - {name: status-port, port: 15021}
    - {name: tls, port: 15443}
    - {name: tls-istiod, port: 15012}
    - {name: tls-webhook, port: 15017}
  {{- else }}
  ports: {{ toJson $service.ports }}
  {{- end }}
{{- end }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
{{- end }}
{{- with .Values.podDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec: {{ merge (dict "selector" (dict "matchLabels" $selector)) . | toJson }}
{{- end }}
