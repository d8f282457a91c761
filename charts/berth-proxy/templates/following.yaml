apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-proxy-following
rules:
  # It watches their metadata alone, and reads those that its pods name.
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-proxy-following
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-proxy-following}
subjects:
  - kind: ServiceAccount
    name: berth-proxy
    namespace: {{ .Release.Namespace | quote }}
