apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-candidate
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-candidate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-candidate}
subjects:
  - kind: ServiceAccount
    name: berth-candidate
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-candidate
rules:
  # The UID of kube-system identifies the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The snapshot, and the delegates.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [berth.dev]
    resources: [sources, clustersources]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [sources/status, clustersources/status]
    verbs: [patch]
  - apiGroups: [berth.dev]
    resources: [anchors]
    verbs: [list, watch, create, patch]
  # What the filters and scores read besides.
  - apiGroups: [""]
    resources: [namespaces, services, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
