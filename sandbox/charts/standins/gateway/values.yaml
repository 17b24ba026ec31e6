name: ""
revision: ""
networkGateway: ""
labels: {}
annotations: {}
podAnnotations: {}
env: {}
nodeSelector: {}
tolerations: []
affinity: {}
resources:
  requests: {cpu: 100m, memory: 128Mi}
autoscaling: {enabled: true, minReplicas: 1, maxReplicas: 5}
podDisruptionBudget: {}
serviceAccount: {create: true, name: "", annotations: {}}
service:
  type: LoadBalancer
  annotations: {}
  ports:
    - {name: status-port, port: 15021, targetPort: 15021}
    - {name: http2, port: 80, targetPort: 80}
    - {name: https, port: 443, targetPort: 443}
