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
# Further proxies, each with its replicas, as in {batch: {namespaces: [etl, ci]}}. The main one
# keeps all other namespaces. See docs/operating.md.
shares: {}

# By plugin name, as in {Proxy: {filterWaitDurationSeconds: 10}}.
pluginArgs: {}
# The rest of the --config file, or all of it: see config/proxy.yaml.
config: {}
logFormat: json # or text
# As in a container, such as [{name: BERTH_FILTER_WAIT, value: 10s}].
extraEnv: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

# For `berthctl link --dials-in`. For candidates in other clusters, use LoadBalancer or NodePort.
service:
  type: ClusterIP
  annotations: {}
  loadBalancerClass: ""
  loadBalancerSourceRanges: []
  nodePort: 0 # any, if 0
# A Secret with ca.crt, tls.crt and tls.key, if you bring the link's certificate yourself.
tlsSecret: ""

webhook:
  # Where API servers reach the election webhook, such as https://HOST:PORT, if not by its Service.
  url: ""

# kubectl logs, exec, attach, cp and port-forward: see docs/logs-and-exec.md.
logsAndExec:
  enabled: true
  # Lets the proxy approve its own serving certificate, and so that of any kubelet.
  approveCertificates: false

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
  webhookFrom: []
  kubeletFrom: []
  # Open, since only you know where the API server, DNS and the other clusters are.
  egress: [{}]

uninstall:
  # The pre-delete hook: auto, always or never. With auto, `helm template` leaves it out, since
  # `kubectl apply` would run it at once.
  hook: auto
  # How long it waits for the placed pods to end.
  waitSeconds: 60
