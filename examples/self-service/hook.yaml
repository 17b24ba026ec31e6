# An environment for each pull request of example/shop. First store the secret github-webhook with a token of the
# team shop, as docs/hooks.md shows.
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
