apiVersion: v1
kind: Service
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    {{- include "meshwright.selector" . | nindent 4 }}
  ports:
    - name: {{ include "meshwright.scheme" . }}
      port: {{ .Values.service.port }}
      targetPort: api
