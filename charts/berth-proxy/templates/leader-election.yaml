apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-proxy-leader
  namespace: {{ .Release.Namespace }}
rules:
  # Of any name, since a share that has been removed may still hold its own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, list, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-proxy-leader
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-proxy-leader}
subjects:
  - kind: ServiceAccount
    name: berth-proxy
    namespace: {{ .Release.Namespace }}
