# A short-lived cluster with Istio. An admin applies it, and then any team can:
#   meshwright instantiate preview shop-dev --value nodes=3
apiVersion: meshwright/v1
kind: Template
metadata:
  name: preview
spec:
  description: A small EKS cluster with Istio, which deletes itself.
  parameters:
    region: {type: string, title: Region, enum: [eu-west-1, us-west-2], default: eu-west-1}
    nodes: {type: integer, title: Most nodes, minimum: 1, maximum: 5, default: 2}
    ttl: {type: string, title: Lifetime, description: Such as 8h or 3d., pattern: "[0-9]+[smhd]", default: 8h}
    commit: {type: string, title: Commit, description: What is to be tested there., default: ""}
  documents:
    - apiVersion: meshwright/v1
      kind: Cluster
      metadata:
        name: ${instance.name}
        annotations:
          example.org/commit: ${params.commit}
      spec:
        version: "1.35"
        ttl: ${params.ttl}
        tags:
          purpose: preview
        eks:
          region: ${params.region}
          managedNodeGroups:
            main:
              instanceTypes: [m5.large]
              size:
                min: 1
                max: ${params.nodes}
    - apiVersion: meshwright/v1
      kind: Mesh
      metadata:
        name: ${instance.name}
      spec:
        version: "1.31.4"
        ttl: ${params.ttl}
        members:
          ${instance.name}:
            gateways:
              istio-ingress: {}
