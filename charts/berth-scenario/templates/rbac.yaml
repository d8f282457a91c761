apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-scenario
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-scenario
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-scenario}
subjects: [{kind: ServiceAccount, name: berth-scenario, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-scenario
rules:
  - apiGroups: [berth.dev]
    resources: [scenarios, scenarios/status]
    verbs: [get, list, watch, patch, delete]
  # To check that a context leads to the target of its name.
  - apiGroups: [berth.dev]
    resources: [targets, clustertargets]
    verbs: [list]
  # What scenarios may make. The proxy's attempts come in ConfigMaps too.
  - apiGroups: [""]
    resources: [pods, nodes, nodes/status, namespaces, configmaps, services, persistentvolumeclaims]
    verbs: &make [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: *make
  - apiGroups: [batch]
    resources: [jobs]
    verbs: *make
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: *make
  - apiGroups: [berth.dev]
    resources: [placementpolicies]
    verbs: *make
  {{- with .Values.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
