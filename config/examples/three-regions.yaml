# Keeps a workload even over the regions, however many clusters each has. Label each target:
#   kubectl label clustertarget NAME topology.kubernetes.io/region=eu-west
apiVersion: berth.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: three-regions
spec:
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/region
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule # ScheduleAnyway lets a full region's pods go elsewhere
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        berth.dev/policy: three-regions
    spec:
      schedulerName: berth-proxy
      containers:
        - name: web
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: "1"}
