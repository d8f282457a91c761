# What happens at a peak? Our own nodes (target-1) fill first, the cloud (target-2) takes the rest,
# and more nodes there take what still waits.
#   berthctl simulate config/scenarios/cloud-burst.yaml
#   berthctl scenario run config/scenarios/cloud-burst.yaml --context source   # on the sandbox
apiVersion: berth.dev/v1alpha1
kind: Scenario
metadata:
  name: cloud-burst
spec:
  operations:
    # Step 1: 8 GPUs of our own, 8 in the cloud, and work for 6.
    - id: own-nodes
      cluster: target-1
      replicas: 2
      createOperation:
        object: &node
          apiVersion: v1
          kind: Node
          metadata: {name: gpu}
          status:
            allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}
    - id: cloud-nodes
      cluster: target-2
      replicas: 2
      createOperation: {object: *node}
    - id: inference
      createOperation:
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: inference}
          spec:
            replicas: 6
            selector:
              matchLabels: {app: inference}
            template:
              metadata:
                labels: {app: inference}
                annotations: {berth.dev/prefer: target-1}
              spec:
                schedulerName: berth-proxy
                containers:
                  - name: model
                    image: busybox
                    resources:
                      requests: {cpu: 4, memory: 16Gi}
                      limits: {nvidia.com/gpu: 1}
    - {id: all-at-home, expectOperation: {target: target-1}}

    # Step 2: the peak.
    - id: peak
      step: 2
      patchOperation:
        typeMeta: {apiVersion: apps/v1, kind: Deployment}
        objectMeta: {name: inference}
        patch: {spec: {replicas: 22}}
    - {id: nodes-boot, step: 2, waitOperation: {duration: 10s}}
    - {id: home-is-full, step: 2, expectOperation: {target: target-1, count: 8}}
    - {id: burst, step: 2, expectOperation: {target: target-2, count: 8}}
    - {id: rest-waits, step: 2, expectOperation: {reason: Insufficient nvidia.com/gpu, count: 6}}

    # Step 3: two more nodes in the cloud.
    - id: more-nodes
      step: 3
      cluster: target-2
      replicas: 2
      createOperation:
        object: {<<: *node, metadata: {name: extra}}
    - {id: all-run, step: 3, expectOperation: {state: Placed, count: 22}}
    - {step: 3, doneOperation: {}}
