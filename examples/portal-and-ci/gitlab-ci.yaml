# Copy this into .gitlab-ci.yml, apply.sh to ci/, and keep your documents in clusters.yaml.
# A merge request shows its plan, and the default branch applies it. issuers.toml has the service's side.
.meshwright:
  image: alpine:3.22
  variables:
    MESHWRIGHT_URL: https://meshwright.example.com
  id_tokens:
    MESHWRIGHT_ID_TOKEN:
      aud: https://meshwright.example.com
  before_script:
    - apk add --no-cache bash curl jq

plan:
  extends: .meshwright
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [clusters.yaml]
  script:
    - ci/apply.sh plan clusters.yaml

apply:
  extends: .meshwright
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [clusters.yaml]
  # The token lasts as long as this.
  timeout: 2h
  resource_group: clusters
  script:
    - ci/apply.sh apply clusters.yaml
