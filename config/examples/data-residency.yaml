# Pods go only to clusters in the EU, and wait if those are full. Label each such target:
#   kubectl label clustertarget NAME jurisdiction=eu
apiVersion: berth.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: eu-only
spec:
  affinity:
    clusterAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        clusterSelectorTerms:
          - labelSelector:
              matchLabels: {jurisdiction: eu}
  # A target with this taint is kept for the policies that tolerate it.
  tolerations:
    - {key: regulated, operator: Exists}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: records
spec:
  replicas: 6
  selector:
    matchLabels: {app: records}
  template:
    metadata:
      labels: {app: records}
      annotations:
        berth.dev/policy: eu-only
    spec:
      schedulerName: berth-proxy
      containers:
        - name: records
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1"}
