{{- /*
What the two charts share. Edit the copy in berth-proxy: `make generate` writes the other, so that
each chart installs from its own folder with no dependency to build.
*/ -}}

{{- define "berth.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
{{- end -}}

{{- /*
Names are fixed, since a cluster has one of each daemon. A proxy's share is rendered as a chart of
its own name, with `.Daemon` for the real one's, and `.Share`.
*/ -}}
{{- define "berth.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.selector" . | nindent 2 }}
  app.kubernetes.io/part-of: berth
  {{- with .Share }}
  berth.dev/share: {{ quote . }}
  {{- end }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- /* Takes the root, and the pod's name label. */ -}}
{{- define "berth.podMetadata" -}}
{{- $ := index . 0 -}}
{{- $labels := dict "app.kubernetes.io/name" (index . 1) "app.kubernetes.io/part-of" "berth" -}}
labels: {{- toYaml (merge $labels $.Values.podLabels) | nindent 2 }}
annotations:
  {{- /* Berth's own pods stay here, even in a namespace that is enabled for election. */}}
  {{- toYaml (merge (dict "berth.dev/elect" "false") $.Values.podAnnotations) | nindent 2 }}
{{- end -}}

{{- define "berth.pod" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "berth.container" -}}
{{- with .Values.image -}}
image: {{ print .repository ":" (.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end -}}

{{- define "berth.env" -}}
- name: CLUSTER_NAME
  value: {{ required "set clusterName, as in --set clusterName=east" .Values.clusterName | toString | quote }}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "berth.args" -}}
- --config=/etc/berth/config/config.yaml
- --listen=[::]:7443
{{- if .Values.tlsSecret }}
- --tls-dir=/etc/berth/tls
{{- end }}
- --http-listen=:8080
- --log-format={{ .Values.logFormat }}
{{- if (.Values.scenarios).enabled }}
- --scenarios
{{- end }}
{{- with .Values.extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "berth.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{- define "berth.mounts" -}}
- {name: config, mountPath: /etc/berth/config, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- if .Values.tlsSecret }}
- {name: tls, mountPath: /etc/berth/tls, readOnly: true}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "berth.volumes" -}}
- name: config
  configMap: {name: {{ .Chart.Name }}}
- name: tmp
  emptyDir: {medium: Memory, sizeLimit: 16Mi}
{{- with .Values.tlsSecret }}
- name: tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- /* The --config file. */ -}}
{{- define "berth.config" -}}
{{- $config := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" -}}
{{- with .Values.pluginArgs -}}
  {{- if $.Values.config.profiles -}}
    {{- fail "pluginArgs cannot be combined with config.profiles; put the args in each profile's pluginConfig" -}}
  {{- end -}}
  {{- $entries := list -}}
  {{- range $name, $args := . -}}
    {{- $entries = append $entries (dict "name" $name "args" $args) -}}
  {{- end -}}
  {{- $_ := set $config "profiles" (list (dict "schedulerName" ($.Daemon | default $.Chart.Name) "pluginConfig" $entries)) -}}
{{- end -}}
{{- toYaml (merge $config .Values.config) -}}
{{- end -}}

{{- /* A Deployment, down to the spec of its pods less their container and volumes. */ -}}
{{- define "berth.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Chart.Name }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas | int }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (list . .Chart.Name) | nindent 6 }}
        berth.dev/config-checksum: {{ include "berth.config" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Daemon | default .Chart.Name }}
      {{- include "berth.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "berth.selector" $ | nindent 14 }}
        {{- end }}
{{- end -}}

{{- /* The objects that go with the Deployment. */ -}}
{{- define "berth.companions" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Chart.Name }}
  {{- include "berth.metadata" . | nindent 2 }}
data:
  config.yaml: | {{- include "berth.config" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Chart.Name }}-metrics
  {{- include "berth.metadata" . | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  selector: {{- include "berth.selector" . | nindent 4 }}
  # A replica that is not Ready is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Chart.Name }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Chart.Name }}
  {{- include "berth.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval | quote }}}
{{- end }}
{{- end -}}

{{- /* Takes the root, and the peers that may reach each named port. None means anyone. */ -}}
{{- define "berth.networkPolicy" -}}
{{- $ := index . 0 -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Chart.Name }}
  {{- include "berth.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "berth.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $port, $peers := index . 1 }}
    - ports: [{port: {{ $port }}}]
      {{- with $peers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress: {{- toYaml $.Values.networkPolicy.egress | nindent 4 }}
{{- end -}}

{{- /* No session affinity: the other side redials until it reaches the leader. */ -}}
{{- define "berth.linkService" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Chart.Name }}
  {{- include "berth.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "berth.selector" . | nindent 4 }}
  {{- with .Values.service }}
  type: {{ .type }}
  {{- with .loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  ports:
    - name: link
      port: 7443
      targetPort: link
      {{- with and (not $.Share) .nodePort }}
      nodePort: {{ int . }}
      {{- end }}
  {{- end }}
{{- end -}}

{{- /*
The pre-delete hook. Takes the root, and a dict: `args`, `seconds` that it may wait, and the `rules`
that it needs besides those here.

`helm template | kubectl apply` would run a hook at once. Only Helm itself can look up, so by
default nothing else gets this one.
*/ -}}
{{- define "berth.uninstall" -}}
{{- $ := index . 0 -}}
{{- $hook := index . 1 -}}
{{- $name := print $.Chart.Name "-uninstall" -}}
{{- $when := $.Values.uninstall.hook -}}
{{- if or (eq $when "always") (and (eq $when "auto") (lookup "v1" "Namespace" "" "kube-system")) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "berth.hook" (list $name 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "berth.hook" (list $name 0) | nindent 2 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [{{ $.Chart.Name }}]
    verbs: [delete]
  {{- toYaml $hook.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "berth.hook" (list $name 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "berth.hook" (list $name 0) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [{{ $.Chart.Name }}]
    verbs: [get]
  # Changing an object's owner counts as deleting it.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $.Chart.Name }}]
    verbs: [patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "berth.hook" (list $name 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  {{- include "berth.hook" (list $name 2) | nindent 2 }}
spec:
  backoffLimit: 2
  # Also ends the wait for a pod that cannot start.
  activeDeadlineSeconds: {{ add $hook.seconds 120 }}
  # A Job that failed stays for a while, for its log.
  ttlSecondsAfterFinished: 600
  template:
    metadata: {{- include "berth.podMetadata" (list $ $name) | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "berth.pod" $ | nindent 6 }}
      containers:
        - name: uninstall
          command: [python, -m, {{ trimPrefix "berth-" $.Chart.Name }}.uninstall]
          args: {{ append $hook.args (print "--log-format=" $.Values.logFormat) | toJson }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          {{- include "berth.container" $ | nindent 10 }}
{{- end }}
{{- end -}}

{{- /* Takes a name and a weight. */ -}}
{{- define "berth.hook" -}}
name: {{ index . 0 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ index . 1 | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
