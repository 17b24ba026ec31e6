{{- $address := .Values.global.remotePilotAddress }}
{{- if and (include "remote" .) $address }}
{{- $name := print "istiod" (include "suffix" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  ports:
    - {name: tcp-istiod, port: 15012}
    - {name: tcp-webhook, port: 443, targetPort: 15017}
{{- if not (regexMatch "^[0-9.]+$" $address) }}
  type: ExternalName
  externalName: {{ $address }}
{{- else }}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: {{ $name }}
  labels:
    kubernetes.io/service-name: {{ $name }}
addressType: IPv4
endpoints:
  - addresses: [{{ $address }}]
ports:
  - {name: tcp-istiod, port: 15012}
  - {name: tcp-webhook, port: 15017}
{{- end }}
{{- end }}
