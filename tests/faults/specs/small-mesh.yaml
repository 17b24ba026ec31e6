# The smallest mesh, on GKE in a network that is not ours. Its Kubernetes is the newest that its Istio supports.
apiVersion: meshwright/v1
kind: Cluster
metadata:
  name: guest
spec:
  version: "1.36"
  gke:
    project: example-project
    location: us-east1-b
    releaseChannel: rapid
    network:
      existing: {network: default, subnetwork: default}
    privateNodes: false
    nodePools:
      main:
        machineType: e2-standard-4
        sizePerZone: {min: 1, max: 2}
---
apiVersion: meshwright/v1
kind: Mesh
metadata:
  name: small
spec:
  version: "1.31.4"
  verifyTraffic: true
  members:
    guest: {}
