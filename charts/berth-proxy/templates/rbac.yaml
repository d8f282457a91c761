apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-proxy
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-proxy}
subjects:
  - kind: ServiceAccount
    name: berth-proxy
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-proxy
rules:
  # The UID of kube-system identifies the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # As a scheduler, and as the kubelet of virtual nodes.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, create, patch, delete]
  # This role owns the virtual nodes, so that they go with it.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [berth-proxy]
    verbs: [get]
  - apiGroups: [berth.dev]
    resources: [targets, clustertargets, placementpolicies]
    verbs: [list, watch]
  - apiGroups: [berth.dev]
    resources: [targets/status, clustertargets/status, placementpolicies/status]
    verbs: [patch]
  # A Target's credentials are in its own namespace, which may be any.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-proxy
  namespace: kube-node-lease
rules:
  # The heartbeats of virtual nodes.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-proxy
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-proxy}
subjects:
  - kind: ServiceAccount
    name: berth-proxy
    namespace: {{ .Release.Namespace }}
