# No image is published. docs/install.md says how to build one.
image:
  repository: berth
  tag: "" # the chart's appVersion, if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For scenarios that make objects in targets: a Secret with the key `kubeconfig`, and the context of
# each target that is not named as the target is, such as {east: admin@east}.
kubeconfigSecret: ""
clusters: {}

# A PersistentVolumeClaim for results that are too large for their object. Without one, they last
# as long as the pod.
resultsClaim: ""
stepTimeout: 5m
# RBAC rules for further kinds that scenarios may make.
extraRules: []

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 2Gi}
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
