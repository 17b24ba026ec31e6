# An environment for each pull request of example/shop. The team first stores the secret github-webhook.
apiVersion: meshwright/v1
kind: Hook
metadata:
  name: shop
  team: shop
spec:
  source: github
  repository: example/shop
  secretRef: github-webhook
  template: preview
  values:
    ttl: 2d
    commit: ${event.commit}
