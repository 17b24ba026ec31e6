apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # While the database is down no pod is ready, which must not block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "meshwright.selector" . | nindent 6 }}
