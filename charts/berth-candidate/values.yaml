# Required. This cluster's name: lower-case letters, digits and hyphens.
clusterName: ""

# No image is published. docs/install.md says how to build one.
image:
  repository: berth
  tag: "" # the chart's appVersion, if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by. With more than one there is a PodDisruptionBudget.
replicas: 2

# By plugin name, as in {Candidate: {preBindWaitDurationSeconds: 10}}.
pluginArgs: {}
# The rest of the --config file, or all of it: see config/candidate.yaml.
config: {}
logFormat: json # or text
# As in a container, such as [{name: BERTH_PRE_BIND_WAIT, value: 10s}].
extraEnv: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

# Where proxies dial. For those of other clusters, use LoadBalancer or NodePort.
service:
  type: ClusterIP
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []
  nodePort: 0 # any, if 0
# A Secret with ca.crt, tls.crt and tls.key, if you bring the link's certificate yourself.
tlsSecret: ""

# Without this the candidate has no right to logs, exec, attach or port-forward, for any source.
logsAndExec:
  enabled: true

# Take part in live scenarios: see docs/live-scenarios.md.
scenarios:
  enabled: false

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: berth.dev/virtual-node, operator: DoesNotExist}]

# Needs the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
# The alerts in files/alerts.yaml. It needs those CRDs too.
prometheusRule:
  enabled: false
  labels: {}
# files/dashboard.json, in a ConfigMap that Grafana's sidecar finds by these labels.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Who may reach each port, as a NetworkPolicy's `from`. An empty list admits anyone.
  metricsFrom: [{namespaceSelector: {}}]
  linkFrom: []
  # Open, since only you know where the API server, DNS and the other clusters are.
  egress: [{}]

uninstall:
  # The pre-delete hook: auto, always or never. With auto, `helm template` leaves it out, since
  # `kubectl apply` would run it at once.
  hook: auto
