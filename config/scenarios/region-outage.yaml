# What if we lose a region? A Deployment runs evenly over three, and the link to one is cut.
#   berthctl simulate config/scenarios/region-outage.yaml
apiVersion: berth.dev/v1alpha1
kind: Scenario
metadata:
  name: region-outage
spec:
  operations:
    # Step 1: three regions of four nodes, and 18 pods.
    - id: nodes
      cluster: region # with clusterReplicas: region-1, region-2 and region-3
      clusterReplicas: 3
      replicas: 4
      createOperation:
        object:
          apiVersion: v1
          kind: Node
          metadata: {name: node}
          status:
            allocatable: {cpu: 8, memory: 32Gi}
    - id: policy
      createOperation:
        object:
          apiVersion: berth.dev/v1alpha1
          kind: PlacementPolicy
          metadata: {name: even}
          spec:
            topologySpreadConstraints:
              - {maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    - id: web
      createOperation:
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            replicas: 18
            selector:
              matchLabels: {app: web}
            template:
              metadata:
                labels: {app: web}
                annotations: {berth.dev/policy: even}
              spec:
                schedulerName: berth-proxy
                containers:
                  - name: web
                    image: nginx
                    resources:
                      requests: {cpu: 2, memory: 4Gi}
    - id: even-at-first
      expectOperation: {target: region-1, count: 6}

    # Step 2: region-1 is cut off. Its pods stay for its failoverAfter, which is 5m by default.
    - {id: outage, step: 2, cluster: region-1, linkOperation: {state: Down}}
    - {step: 2, waitOperation: {duration: 4m}}
    - {id: no-haste, step: 2, expectOperation: {target: region-1, count: 6}}

    # Step 3: they are evicted, and the other regions take their replacements.
    - {step: 3, waitOperation: {duration: 2m}}
    - {id: failed-over, step: 3, expectOperation: {state: Placed, target: "region-[23]", count: 18}}

    # Step 4: the region is back. Its old pods are deleted, and nothing moves.
    - {id: recovery, step: 4, cluster: region-1, linkOperation: {state: Up}}
    - {step: 4, waitOperation: {duration: 1m}}
    - {id: nothing-moves, step: 4, expectOperation: {target: region-1, count: 0}}
    - {step: 4, doneOperation: {}}
