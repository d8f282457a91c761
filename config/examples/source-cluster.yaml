# In the source cluster: one target for all namespaces, and a Job that may run there.
apiVersion: berth.dev/v1alpha1
kind: ClusterTarget
metadata:
  name: east
spec:
  endpoint: 127.0.0.1:7443 # where that cluster's candidate listens
  credentialsSecret: east # in the proxy's namespace, with ca.crt, tls.crt and tls.key
  filterWait: 10s
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  template:
    metadata:
      annotations:
        berth.dev/targets: east
    spec:
      schedulerName: berth-proxy
      restartPolicy: Never
      containers:
        - name: hello
          image: busybox
          command: [echo, hello]
