apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
  annotations:
    {{- with .Values.identity.awsRoleArn }}
    eks.amazonaws.com/role-arn: {{ quote . }}
    {{- end }}
    {{- with .Values.identity.googleServiceAccount }}
    iam.gke.io/gcp-service-account: {{ quote . }}
    {{- end }}
# The service never calls the cluster that it runs in. IRSA mounts a token of its own, and GKE needs none.
automountServiceAccountToken: false
