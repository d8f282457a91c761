{{- if .Values.logsAndExec.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-candidate-logs-and-exec
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # SPDY comes as a POST, and a WebSocket as a GET.
  - apiGroups: [""]
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-candidate-logs-and-exec
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-candidate-logs-and-exec}
subjects:
  - kind: ServiceAccount
    name: berth-candidate
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
