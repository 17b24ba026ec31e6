# A form in Backstage that makes an instance of the Template in ../self-service/template.yaml.
# It needs the action http:backstage:request and the proxy that docs/backstage.md shows.
apiVersion: scaffolder.backstage.io/v1beta3
kind: Template
metadata:
  name: meshwright-preview
  title: Preview cluster
  description: A small EKS cluster with Istio, which deletes itself.
  tags: [kubernetes, istio]
spec:
  type: resource
  owner: group:default/platform
  parameters:
    - title: Your cluster
      required: [name]
      properties:
        name:
          title: Name
          type: string
          pattern: ^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$
        region:
          title: Region
          type: string
          enum: [eu-west-1, us-west-2]
          default: eu-west-1
        nodes:
          title: Most nodes
          type: integer
          minimum: 1
          maximum: 5
          default: 2
        ttl:
          title: Lifetime
          type: string
          enum: [8h, 1d, 3d]
          default: 8h
  steps:
    - id: create
      name: Ask Meshwright for the cluster
      action: http:backstage:request
      input:
        method: POST
        path: /proxy/meshwright/v1/templates/preview/instantiate
        params:
          onBehalfOf: ${{ user.ref }}
        headers:
          content-type: application/json
        body:
          name: ${{ parameters.name }}
          values:
            region: ${{ parameters.region }}
            nodes: ${{ parameters.nodes }}
            ttl: ${{ parameters.ttl }}
  output:
    links:
      - title: The cluster, once the catalog has read it
        icon: catalog
        entityRef: resource:default/${{ parameters.name }}
    text:
      - title: Follow it
        content: meshwright job ${{ steps.create.output.body.items[0].job.id }}
