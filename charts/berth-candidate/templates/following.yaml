apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-candidate-following
rules:
  # Copies.
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts, services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, update, delete]
  # Later changes to a pod, and its delegate's warnings.
  - apiGroups: [""]
    resources: [pods/resize, pods/ephemeralcontainers, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-candidate-following
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-candidate-following}
subjects:
  - kind: ServiceAccount
    name: berth-candidate
    namespace: {{ .Release.Namespace | quote }}
