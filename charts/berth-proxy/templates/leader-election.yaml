apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-proxy-leader
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth-proxy]
    verbs: [get, update]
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
