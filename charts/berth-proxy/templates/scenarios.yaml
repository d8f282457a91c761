{{- if (.Values.scenarios).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-proxy-scenarios
rules:
  - apiGroups: [berth.dev]
    resources: [scenarios]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [scenarios/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-proxy-scenarios
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-proxy-scenarios}
subjects: [{kind: ServiceAccount, name: berth-proxy, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-proxy-scenarios
  namespace: {{ .Release.Namespace | quote }}
rules:
  # They carry a step's attempts to the scenario's runner.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-proxy-scenarios
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-proxy-scenarios}
subjects: [{kind: ServiceAccount, name: berth-proxy, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}
