# Fills this cluster's own nodes first, and sends the rest to the other targets. It needs a `self`
# target named local: see "The source as its own target" in docs/clusters.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bursting
spec:
  replicas: 6
  selector:
    matchLabels: {app: bursting}
  template:
    metadata:
      labels: {app: bursting}
      annotations:
        berth.dev/prefer: local
    spec:
      schedulerName: berth-proxy
      containers:
        - name: web
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "2", memory: 256Mi}
