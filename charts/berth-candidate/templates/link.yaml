# `berthctl link` makes the first Secret, and for each certificate that renews, a Role of its own.
# A proxy in this namespace makes the second, for a Target that has `self` alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-candidate-link
  namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-candidate-link, berth-self-link]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-candidate-link
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-candidate-link}
subjects:
  - kind: ServiceAccount
    name: berth-candidate
    namespace: {{ .Release.Namespace | quote }}
