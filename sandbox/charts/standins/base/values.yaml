defaultRevision: default
global:
  istioNamespace: istio-system
base:
  validationFailurePolicy: ""
