# Generated from berth/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustersources.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: ClusterSource
    plural: clustersources
    singular: clustersource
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
    - name: Links
      type: integer
      jsonPath: .status.links
    - name: Delegates
      type: integer
      jsonPath: .status.delegates
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        type: object
        description: Lets the source whose certificate has this name place pods in the listed namespaces.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          spec:
            properties:
              preBindWait:
                pattern: ^\s*(?:[0-9]+(?:\.[0-9]+)?\s*|(?:([0-9]+(?:\.[0-9]+)?)\s*([mM][sS]|[hHmMsS])\s*)+)$
                x-kubernetes-int-or-string: true
                description: How long a node is held for this source's verdict, such as 30s.
              alwaysHandover:
                description: Leave the choice of node to this cluster's own scheduler.
                type: boolean
              allowLogs:
                description: Let the source read its delegates' logs.
                type: boolean
              allowExec:
                description: Let the source use exec, attach, cp and port-forward on its delegates.
                type: boolean
              quota:
                additionalProperties:
                  pattern: ^[0-9]{1,20}(\.[0-9]{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                description: "The most that the source's reservations and delegates may request in all, by resource: such as cpu, memory, pods or nvidia.com/gpu."
                maxProperties: 64
                type: object
              follow:
                properties:
                  kinds:
                    description: The kinds that may be copied here. By default, all.
                    items:
                      enum:
                      - ConfigMap
                      - Secret
                      - ServiceAccount
                      - ResourceClaimTemplate
                      - Service
                      - Ingress
                      type: string
                    type: array
                  changes:
                    description: Whether later changes to a pod reach its delegate. By default they do.
                    type: boolean
                  serviceTypes:
                    description: The types that the copy of a Service may keep. Others become ClusterIP.
                    items:
                      enum:
                      - NodePort
                      - LoadBalancer
                      type: string
                    type: array
                  ingressHosts:
                    description: 'The hosts that the copy of an Ingress may serve: names, or patterns with *. By default, none.'
                    items:
                      pattern: ^[-a-z0-9.*]{1,253}$
                      type: string
                    type: array
                  annotations:
                    description: 'The annotations that the copies of Services and Ingresses may have: keys, or patterns with *. By default, none.'
                    items:
                      type: string
                    type: array
                type: object
              namespaces:
                description: "Where the source may place pods: names, or patterns with *. No pattern covers kube-* or the candidate's own namespace."
                items:
                  pattern: ^[-a-z0-9*]{1,63}$
                  type: string
                type: array
              dial:
                properties:
                  endpoint:
                    description: HOST:PORT of the source's proxy. Its certificate must name HOST.
                    pattern: ^([a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\]):0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                    type: string
                  credentialsSecret:
                    description: The Secret with ca.crt, tls.crt and tls.key, in the candidate's namespace.
                    minLength: 1
                    type: string
                  shareEndpoints:
                    description: HOST:PORT of each share, if the source has several proxies.
                    items:
                      pattern: ^([a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\]):0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                      type: string
                    maxItems: 32
                    type: array
                required:
                - endpoint
                - credentialsSecret
                type: object
            required:
            - namespaces
            type: object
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
                description: Ready says whether the source is connected, and if not, why.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              links:
                type: integer
                description: How many streams the source has open.
              delegates:
                type: integer
                description: 'How many delegates it has: for a Source, in this namespace.'
              dial:
                type: string
                description: connected, or why the candidate's dial fails.
            type: object
        required:
        - spec
