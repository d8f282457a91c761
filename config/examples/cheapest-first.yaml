# Fills the cheapest cluster, then the next. Give each target a price:
#   kubectl patch clustertarget NAME --type=merge -p '{"spec": {"properties": {"price": "0.12"}}}'
apiVersion: berth.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: cheapest-first
spec:
  affinity:
    clusterAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            propertySorter: {name: price, sortOrder: Ascending}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 6
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations:
        berth.dev/policy: cheapest-first
    spec:
      schedulerName: berth-proxy
      containers:
        - name: worker
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1"}
