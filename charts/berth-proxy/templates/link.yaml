# `berthctl link` makes this Secret, and for each certificate that renews, a Role of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-proxy-link
  namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-proxy-link]
    verbs: [list, watch]
  # For a Target that has `self` alone.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-self-link]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [berth-candidate]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-proxy-link
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-proxy-link}
subjects:
  - kind: ServiceAccount
    name: berth-proxy
    namespace: {{ .Release.Namespace | quote }}
