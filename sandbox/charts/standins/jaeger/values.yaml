fullnameOverride: ""
jaeger:
  podLabels: {}
