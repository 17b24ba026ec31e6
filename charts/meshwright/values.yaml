image:
  # Required: where you pushed the image that docker/Dockerfile builds.
  repository: ""
  # Default: the chart's appVersion. `0.1.0@sha256:...` pins a digest.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Each replica opens up to 20 connections to PostgreSQL, and an upgrade runs one replica more.
replicas: 2

# Where in your own Secrets each value is. The chart takes no secret itself.
secrets:
  databaseUrl: {name: meshwright, key: database-url}
  encryptionKey: {name: meshwright, key: encryption-key}
  adminToken: {name: meshwright, key: admin-token}

tls:
  # Turn it off only if something else, such as a mesh, encrypts the way to the pods.
  enabled: true
  # A Secret with tls.crt and tls.key.
  secretName: meshwright-tls

# Who the pods are in the clouds. These annotate their ServiceAccount.
identity:
  # On EKS: the role of IRSA.
  awsRoleArn: ""
  # On GKE: the email of the service account of Workload Identity.
  googleServiceAccount: ""

# The configuration file. Give one of the two, or neither.
config:
  # The TOML itself. A change restarts the pods.
  text: ""
  # A Secret with the key config.toml, for a file whose webhook URLs are secret.
  secretName: ""

# Further variables, such as MESHWRIGHT_EGRESS_CIDRS. Quote numbers.
env: {}
# Names of Secrets whose keys become variables, such as AWS_SECRET_ACCESS_KEY.
envFromSecrets: []
# For further files: webhooks' signing keys, the database's CA, credentials for the other cloud.
extraVolumes: []
extraVolumeMounts: []

# `[::]` in an IPv6 cluster.
listenAddress: 0.0.0.0

service:
  type: ClusterIP
  port: 8080
  annotations: {}
  loadBalancerSourceRanges: []

metrics:
  # The prometheus.io/* annotations on the pods.
  annotations: true
  # For the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
    # Default: trust ca.crt of the TLS Secret, and expect the name SERVICE.NAMESPACE.svc.
    tlsConfig: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
  # Most of it is for runs of helm.
  limits: {memory: 1Gi}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
