# What the team "shop" may build. An admin applies it.
apiVersion: meshwright/v1
kind: Team
metadata:
  name: shop
spec:
  guardrails:
    regions: [eu-*, us-west-2, europe-west1]
    instanceTypes: [m5.large, m6i.*, e2-standard-*]
    maxClusters: 10
    maxNodes: 40
    requiredTags: {purpose: "*"}
    maxLifetime: 7d
    helmValues: [resources, pilot.resources]
    # To limit where charts come from, list the service's MESHWRIGHT_CHART_MIRROR, which `./dev up` sets, or else:
    # chartRepositories: [https://blob.istio.io/istio-release/charts, https://aws.github.io/eks-charts]
