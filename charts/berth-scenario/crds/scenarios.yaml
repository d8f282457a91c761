# Generated from berth/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scenarios.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: Scenario
    plural: scenarios
    singular: scenario
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Step
      type: integer
      jsonPath: .status.stepStatus.step.major
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    schema:
      openAPIV3Schema:
        type: object
        description: A scripted experiment, and its results.
        properties:
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          spec:
            properties:
              operations:
                items:
                  properties:
                    id:
                      description: Names it in results and in errors.
                      maxLength: 253
                      type: string
                    step:
                      maximum: 10000
                      minimum: 0
                      type: integer
                    cluster:
                      description: source, which is the default, or a target.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    replicas:
                      maximum: 200000
                      minimum: 0
                      type: integer
                      description: Acts on NAME-1 to NAME-n.
                    clusterReplicas:
                      maximum: 1000
                      minimum: 1
                      type: integer
                      description: Acts in CLUSTER-1 to CLUSTER-n.
                    createOperation:
                      properties:
                        object:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - object
                      type: object
                    patchOperation:
                      properties:
                        typeMeta:
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required: &id001
                          - kind
                          type: object
                        objectMeta:
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              type: string
                          required: &id002
                          - name
                          type: object
                        patch:
                          description: As JSON text, or in place.
                          x-kubernetes-preserve-unknown-fields: true
                        patchType:
                          enum:
                          - application/merge-patch+json
                          - application/strategic-merge-patch+json
                          - application/json-patch+json
                          type: string
                          description: By default, what kubectl patch would take for the kind.
                      required:
                      - typeMeta
                      - objectMeta
                      - patch
                      type: object
                    deleteOperation:
                      properties:
                        typeMeta:
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required: *id001
                          type: object
                        objectMeta:
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              type: string
                          required: *id002
                          type: object
                      required:
                      - typeMeta
                      - objectMeta
                      type: object
                    linkOperation:
                      properties:
                        state:
                          description: Down cuts the link. Silent loses its messages, with no word to either.
                          enum:
                          - Up
                          - Down
                          - Silent
                          type: string
                        delay:
                          pattern: ^\s*(?:[0-9]+(?:\.[0-9]+)?\s*|(?:([0-9]+(?:\.[0-9]+)?)\s*([mM][sS]|[hHmMsS])\s*)+)$
                          x-kubernetes-int-or-string: true
                          description: How long each message takes, each way.
                      type: object
                    waitOperation:
                      properties:
                        duration:
                          pattern: ^\s*(?:[0-9]+(?:\.[0-9]+)?\s*|(?:([0-9]+(?:\.[0-9]+)?)\s*([mM][sS]|[hHmMsS])\s*)+)$
                          x-kubernetes-int-or-string: true
                      required:
                      - duration
                      type: object
                    expectOperation:
                      description: Of the pods that namespace, name and selector pick, counts those that fit the rest.
                      properties:
                        namespace:
                          type: string
                        name:
                          description: A pod's name, or a pattern with *.
                          maxLength: 253
                          type: string
                        selector:
                          description: Labels, in kubectl's syntax.
                          maxLength: 4096
                          type: string
                        state:
                          enum:
                          - Pending
                          - Placed
                          - Succeeded
                          - Failed
                          type: string
                        target:
                          description: A name, or a pattern with *.
                          maxLength: 253
                          type: string
                        node:
                          description: A name, or a pattern with *.
                          maxLength: 253
                          type: string
                        reason:
                          description: Text in the message of a pod that waits or failed.
                          type: string
                        maxWait:
                          pattern: ^\s*(?:[0-9]+(?:\.[0-9]+)?\s*|(?:([0-9]+(?:\.[0-9]+)?)\s*([mM][sS]|[hHmMsS])\s*)+)$
                          x-kubernetes-int-or-string: true
                          description: Placed within this time.
                        count:
                          minimum: 0
                          type: integer
                          description: With no number, all must fit, and some exist.
                        atLeast:
                          minimum: 0
                          type: integer
                        atMost:
                          minimum: 0
                          type: integer
                      type: object
                    doneOperation:
                      type: object
                  type: object
                maxItems: 200000
                type: array
            type: object
          status:
            description: The schema of berth.api.scenarios.results.Status.
            properties:
              phase:
                enum:
                - Pending
                - Running
                - Paused
                - Succeeded
                - Failed
                - Unknown
                type: string
              message:
                type: string
              stepStatus:
                properties:
                  step:
                    properties:
                      major:
                        type: integer
                      minor:
                        type: integer
                    type: object
                  phase:
                    enum:
                    - Operating
                    - OperatingCompleted
                    - ControllerRunning
                    - ControllerPaused
                    - ControllerCompleted
                    - Finished
                    type: string
                type: object
              scenarioResult:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              runner:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: Who runs it, and what there is to clean up.
              schedulers:
                properties:
                  turn:
                    type: integer
                  namespaces:
                    items:
                      type: string
                    type: array
                  answer:
                    type: string
                type: object
            type: object
