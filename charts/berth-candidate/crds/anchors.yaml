# Generated from berth/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: anchors.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: Anchor
    plural: anchors
    singular: anchor
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Owns every delegate, so that no local controller adopts one. Deleting it deletes them.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
