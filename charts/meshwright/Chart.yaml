apiVersion: v2
name: meshwright
description: An HTTP service that provisions EKS and GKE clusters and Istio meshes, and survives being killed
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` action of a preStop hook.
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
