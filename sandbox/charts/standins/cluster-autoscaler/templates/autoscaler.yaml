{{- $name := print .Release.Name "-" .Values.cloudProvider "-cluster-autoscaler" }}
{{- $account := .Values.rbac.serviceAccount.name | default $name }}
{{- $labels := dict "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- $cluster := required "autoDiscovery.clusterName is required" .Values.autoDiscovery.clusterName }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  annotations: {{ toJson .Values.rbac.serviceAccount.annotations }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {{ $labels }}
  ports:
    - {name: http, port: 8085}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      serviceAccountName: {{ $account }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: cluster-autoscaler
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          env:
            - name: AWS_REGION
              value: {{ .Values.awsRegion }}
          args:
            - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/{{ $cluster }}
            {{- range $flag, $value := .Values.extraArgs }}
            - --{{ $flag }}={{ $value }}
            {{- end }}
