apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-candidate-leader
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth-candidate]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-candidate-leader
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-candidate-leader}
subjects:
  - kind: ServiceAccount
    name: berth-candidate
    namespace: {{ .Release.Namespace }}
