# Generated from berth/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustertargets.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: ClusterTarget
    plural: clustertargets
    singular: clustertarget
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Free CPU
      type: string
      jsonPath: .status.free.cpu
    - name: Free memory
      type: string
      jsonPath: .status.free.memory
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        type: object
        description: A cluster where the pods of any namespace may go.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          spec:
            properties:
              endpoint:
                description: HOST:PORT of the target's candidate. Its certificate must name HOST.
                pattern: ^([a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\]):0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                type: string
              dialsIn:
                description: The candidate opens the connection, as it must from behind NAT.
                type: boolean
              self:
                description: The candidate runs in this same cluster. Pods are bound straight to its real nodes, with no delegate. It needs no endpoint and no Secret.
                type: boolean
              credentialsSecret:
                description: "The Secret with ca.crt, tls.crt and tls.key: in a Target's own namespace, or for a ClusterTarget in the proxy's. With dialsIn it has the ca.crt that signs the candidate's certificate, and to renew that, ca.key."
                minLength: 1
                type: string
              filterWait:
                pattern: ^\s*(?:[0-9]+(?:\.[0-9]+)?\s*|(?:([0-9]+(?:\.[0-9]+)?)\s*([mM][sS]|[hHmMsS])\s*)+)$
                x-kubernetes-int-or-string: true
                description: How long the proxy waits for this target's answer, such as 30s.
              failoverAfter:
                description: 'How long the target may be lost before the pods of ReplicaSets are evicted: such as 5m, which is the default, or never.'
                pattern: ^\s*(?:[0-9]+(?:\.[0-9]+)?\s*|(?:([0-9]+(?:\.[0-9]+)?)\s*([mM][sS]|[hHmMsS])\s*)+)$|^\s*[nN][eE][vV][eE][rR]\s*$
                x-kubernetes-int-or-string: true
              scaleUp:
                description: Hand over pods that fit nowhere, for this cluster's autoscaler to see.
                type: boolean
              taints:
                description: Keeps out new pods, unless their policy tolerates each.
                items:
                  properties:
                    key:
                      maxLength: 317
                      minLength: 1
                      type: string
                    value:
                      maxLength: 63
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                  required:
                  - key
                  type: object
                maxItems: 32
                type: array
              properties:
                type: object
                additionalProperties:
                  pattern: ^-?[0-9]{1,20}(\.[0-9]{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                maxProperties: 64
                description: 'Numbers for policies to use, such as price: "0.12".'
            type: object
            x-kubernetes-validations:
            - message: set either endpoint or dialsIn, with credentialsSecret; or self alone
              rule: 'has(self.credentialsSecret) ? has(self.endpoint) != (has(self.dialsIn) && self.dialsIn) : has(self.self) && self.self && !has(self.endpoint) && !(has(self.dialsIn) && self.dialsIn)'
          status:
            properties:
              conditions:
                items:
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                description: Ready says whether pods can be offered, and if not, why.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              lostSince:
                type: string
                description: When the link was lost, while it is.
              clusterName:
                type: string
                description: What the candidate calls its cluster.
              virtualNode:
                type: string
              nodes:
                type: integer
                description: How many nodes the target has.
              allocatable:
                additionalProperties:
                  type: string
                type: object
                description: The sum over those nodes.
              free:
                additionalProperties:
                  type: string
                type: object
                description: Allocatable less what pods request.
            type: object
        required:
        - spec
