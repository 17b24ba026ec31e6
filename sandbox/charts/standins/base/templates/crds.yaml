{{- $kinds := list
  "networking Gateway gateways"
  "networking VirtualService virtualservices"
  "networking DestinationRule destinationrules"
  "networking ServiceEntry serviceentries"
  "security AuthorizationPolicy authorizationpolicies"
  "security PeerAuthentication peerauthentications"
  "telemetry Telemetry telemetries" }}
{{- range $kinds }}
{{- $word := splitList " " . }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ last $word }}.{{ first $word }}.istio.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: {{ first $word }}.istio.io
  scope: Namespaced
  names:
    kind: {{ index $word 1 }}
    plural: {{ last $word }}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
