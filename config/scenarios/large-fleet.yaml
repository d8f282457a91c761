# How does a large fleet fill? 100 clusters of 1,000 nodes, and 100,000 pods of four sizes.
#   berthctl simulate config/scenarios/large-fleet.yaml
apiVersion: berth.dev/v1alpha1
kind: Scenario
metadata:
  name: large-fleet
spec:
  operations:
    - id: nodes
      cluster: cluster
      clusterReplicas: 100
      replicas: 1000
      createOperation:
        object: {apiVersion: v1, kind: Node, metadata: {name: node}}
    - id: small
      replicas: 25000
      createOperation:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: small}
          spec:
            schedulerName: berth-proxy
            containers:
              - {name: main, image: busybox, resources: {requests: {cpu: 250m, memory: 512Mi}}}
    - id: medium
      replicas: 25000
      createOperation:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: medium}
          spec:
            schedulerName: berth-proxy
            containers:
              - {name: main, image: busybox, resources: {requests: {cpu: 1, memory: 2Gi}}}
    - id: large
      replicas: 25000
      createOperation:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: large}
          spec:
            schedulerName: berth-proxy
            containers:
              - {name: main, image: busybox, resources: {requests: {cpu: 2, memory: 8Gi}}}
    - id: huge
      replicas: 25000
      createOperation:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: huge}
          spec:
            schedulerName: berth-proxy
            containers:
              - {name: main, image: busybox, resources: {requests: {cpu: 4, memory: 16Gi}}}
    - {id: all-run, expectOperation: {state: Placed, count: 100000}}
    - doneOperation: {}
