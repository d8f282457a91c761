# Generated from berth/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placementpolicies.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: PlacementPolicy
    plural: placementpolicies
    singular: placementpolicy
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
    - name: Snapshot
      type: string
      jsonPath: .status.snapshot
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        type: object
        description: Which targets the pods that name it in berth.dev/policy may use, and which they prefer.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          spec:
            properties:
              placementType:
                description: Which of the targets that qualify are used. PickAll by default.
                enum:
                - PickAll
                - PickN
                - PickFixed
                type: string
              numberOfClusters:
                maximum: 1000
                minimum: 0
                type: integer
                description: For PickN.
              clusterNames:
                description: For PickFixed.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
              affinity:
                properties:
                  clusterAffinity:
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        properties:
                          clusterSelectorTerms:
                            description: A target must match one of these.
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchLabels:
                                      additionalProperties: &id001
                                        type: string
                                      maxProperties: 32
                                      type: object
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum: &id002
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            maxItems: 1000
                                            type: array
                                        required: &id003
                                        - key
                                        - operator
                                        type: object
                                      maxItems: 32
                                      type: array
                                  type: object
                                propertySelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          name:
                                            description: nodes, free.RESOURCE, allocatable.RESOURCE, or a key of the Target's spec.properties.
                                            maxLength: 317
                                            minLength: 1
                                            type: string
                                          operator:
                                            enum: &id004
                                            - Gt
                                            - Ge
                                            - Eq
                                            - Ne
                                            - Lt
                                            - Le
                                            type: string
                                          values:
                                            items:
                                              pattern: ^-?[0-9]{1,20}(\.[0-9]{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                                              x-kubernetes-int-or-string: true
                                            maxItems: 1
                                            minItems: 1
                                            type: array
                                        required: &id005
                                        - name
                                        - operator
                                        - values
                                        type: object
                                      maxItems: 32
                                      type: array
                                  type: object
                              type: object
                            maxItems: 32
                            minItems: 1
                            type: array
                        required:
                        - clusterSelectorTerms
                        type: object
                      preferredDuringSchedulingIgnoredDuringExecution:
                        description: The weights of the terms that a target matches are its score. The highest fills first.
                        items:
                          properties:
                            weight:
                              maximum: 100
                              minimum: -100
                              type: integer
                            preference:
                              properties:
                                labelSelector:
                                  properties:
                                    matchLabels:
                                      additionalProperties: *id001
                                      maxProperties: 32
                                      type: object
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum: *id002
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            maxItems: 1000
                                            type: array
                                        required: *id003
                                        type: object
                                      maxItems: 32
                                      type: array
                                  type: object
                                propertySelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          name:
                                            description: nodes, free.RESOURCE, allocatable.RESOURCE, or a key of the Target's spec.properties.
                                            maxLength: 317
                                            minLength: 1
                                            type: string
                                          operator:
                                            enum: *id004
                                            type: string
                                          values:
                                            items:
                                              pattern: ^-?[0-9]{1,20}(\.[0-9]{1,9})?([mkMGTPE]|[KMGTPE]i)?$
                                              x-kubernetes-int-or-string: true
                                            maxItems: 1
                                            minItems: 1
                                            type: array
                                        required: *id005
                                        type: object
                                      maxItems: 32
                                      type: array
                                  type: object
                                propertySorter:
                                  properties:
                                    name:
                                      description: nodes, free.RESOURCE, allocatable.RESOURCE, or a key of the Target's spec.properties.
                                      maxLength: 317
                                      minLength: 1
                                      type: string
                                    sortOrder:
                                      description: Ascending gives the whole weight to the lowest value, and none to the highest.
                                      enum:
                                      - Ascending
                                      - Descending
                                      type: string
                                  required:
                                  - name
                                  - sortOrder
                                  type: object
                              type: object
                          required:
                          - weight
                          - preference
                          type: object
                        maxItems: 32
                        type: array
                    type: object
                type: object
              tolerations:
                description: Of the taints in a Target's spec.
                items:
                  properties:
                    key:
                      type: string
                    operator:
                      enum:
                      - Equal
                      - Exists
                      type: string
                    value:
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                  type: object
                maxItems: 32
                type: array
              topologySpreadConstraints:
                description: Spreads each workload's pods over the selected targets.
                items:
                  properties:
                    maxSkew:
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                    topologyKey:
                      description: A label of targets. Without it, each is a domain.
                      type: string
                    whenUnsatisfiable:
                      enum:
                      - DoNotSchedule
                      - ScheduleAnyway
                      type: string
                  type: object
                maxItems: 8
                type: array
              weights:
                description: Each target's share of a workload's pods. Others take only the overflow.
                items:
                  properties:
                    clusterName:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    weight:
                      maximum: 1000000
                      minimum: 0
                      type: integer
                  required:
                  - clusterName
                  - weight
                  type: object
                maxItems: 1000
                type: array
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
                description: Ready says whether the policy has the targets that it asks for.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              snapshot:
                type: string
                description: NAME-GENERATION, as new pods will name it.
              targetClusters:
                items:
                  properties:
                    clusterName:
                      type: string
                    selected:
                      type: boolean
                    clusterScore:
                      properties:
                        affinityScore:
                          type: integer
                      required:
                      - affinityScore
                      type: object
                    reason:
                      type: string
                  required:
                  - clusterName
                  - selected
                  - reason
                  type: object
                type: array
                description: Each target that serves the namespace. PickN keeps its choice here.
            type: object
