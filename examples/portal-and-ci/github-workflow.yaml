# Copy this to .github/workflows/clusters.yaml, apply.sh to ci/, and keep your documents in clusters.yaml.
# A pull request shows its plan, and a push to main applies it. issuers.toml has the service's side.
name: Clusters

on:
  pull_request:
    paths: [clusters.yaml]
  push:
    branches: [main]
    paths: [clusters.yaml]

permissions:
  contents: read
  id-token: write

concurrency: clusters-${{ github.ref }}

env:
  MESHWRIGHT_URL: https://meshwright.example.com
  MESHWRIGHT_AUDIENCE: https://meshwright.example.com

jobs:
  plan:
    # A pull request from a fork gets no token.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: ci/apply.sh plan clusters.yaml

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - run: ci/apply.sh apply clusters.yaml
