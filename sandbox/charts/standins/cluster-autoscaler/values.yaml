cloudProvider: aws
awsRegion: us-east-1
autoDiscovery: {clusterName: ""}
replicaCount: 1
image:
  repository: registry.k8s.io/autoscaling/cluster-autoscaler
  tag: v1.35.0
rbac:
  serviceAccount: {name: "", annotations: {}}
extraArgs: {}
nodeSelector: {}
tolerations: []
