fullnameOverride: ""
admin: {existingSecret: "", userKey: admin-user, passwordKey: admin-password}
datasources: {}
dashboards: {}
podAnnotations: {}
podLabels: {}
service: {port: 80, portName: service}
