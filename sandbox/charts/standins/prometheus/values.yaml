server:
  fullnameOverride: ""
  defaultFlagsOverride: []
  extraArgs: {}
  global: {scrape_interval: 1m}
  remoteWrite: []
  persistentVolume: {enabled: true}
  podAnnotations: {}
  podLabels: {}
  service: {servicePort: 80}
scrapeConfigs:
  prometheus: {enabled: true}
  kubernetes-api-servers: {enabled: true}
  kubernetes-nodes-cadvisor: {enabled: true}
  kubernetes-pods: {enabled: true}
