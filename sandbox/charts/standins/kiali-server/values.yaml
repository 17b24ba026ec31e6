auth: {strategy: token}
deployment:
  instance_name: kiali
  pod_annotations: {}
  pod_labels: {}
external_services: {}
login_token: {signing_key: ""}
server: {port: 20001}
