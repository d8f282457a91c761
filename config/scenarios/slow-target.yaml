# How long should we wait for a slow target? The pods prefer a cheap cluster whose answers take 4 s.
#   cd config/scenarios
#   berthctl simulate slow-target.yaml --compare filter-wait-low.yaml filter-wait-high.yaml
apiVersion: berth.dev/v1alpha1
kind: Scenario
metadata:
  name: slow-target
spec:
  operations:
    - id: cheap-nodes
      cluster: cheap
      replicas: 2
      createOperation:
        object: &node {apiVersion: v1, kind: Node, metadata: {name: node}}
    - {id: near-nodes, cluster: near, replicas: 2, createOperation: {object: *node}}
    - {id: slow-link, cluster: cheap, linkOperation: {delay: 2s}}
    - id: batch
      replicas: 8
      createOperation:
        object:
          apiVersion: v1
          kind: Pod
          metadata:
            name: batch
            annotations: {berth.dev/prefer: cheap}
          spec:
            schedulerName: berth-proxy
            containers:
              - name: work
                image: busybox
                resources:
                  requests: {cpu: 1}
    - {id: all-run, expectOperation: {state: Placed, maxWait: 10s}}
    - doneOperation: {}
