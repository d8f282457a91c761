# Eight workers with eight GPUs each. All start in one cluster, or none does: see docs/gangs.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  completionMode: Indexed
  completions: 8
  # The Job must create all members at once.
  parallelism: 8
  template:
    metadata:
      annotations:
        berth.dev/gang: training
        berth.dev/gang-size: "8"
    spec:
      schedulerName: berth-proxy
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {nvidia.com/gpu: "8"}
