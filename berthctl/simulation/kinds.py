"""The kinds that a simulated cluster holds."""

from typing import NamedTuple

from berth.api.names import API_VERSION


class Kind(NamedTuple):
    name: str
    plural: str
    api_version: str
    namespaced: bool


_STORAGE, _DEVICES = "storage.k8s.io/v1", "resource.k8s.io/v1"
KINDS = {
    kind.name: kind
    for kind in (
        Kind("Node", "nodes", "v1", False),
        Kind("Pod", "pods", "v1", True),
        Kind("Deployment", "deployments", "apps/v1", True),
        Kind("ReplicaSet", "replicasets", "apps/v1", True),
        Kind("StatefulSet", "statefulsets", "apps/v1", True),
        Kind("Job", "jobs", "batch/v1", True),
        Kind("ClusterTarget", "clustertargets", API_VERSION, False),
        Kind("Target", "targets", API_VERSION, True),
        Kind("ClusterSource", "clustersources", API_VERSION, False),
        Kind("Source", "sources", API_VERSION, True),
        Kind("PlacementPolicy", "placementpolicies", API_VERSION, True),
        Kind("Namespace", "namespaces", "v1", False),
        Kind("PriorityClass", "priorityclasses", "scheduling.k8s.io/v1", False),
        Kind("ConfigMap", "configmaps", "v1", True),
        Kind("Secret", "secrets", "v1", True),
        Kind("ServiceAccount", "serviceaccounts", "v1", True),
        Kind("Service", "services", "v1", True),
        Kind("Ingress", "ingresses", "networking.k8s.io/v1", True),
        Kind("PersistentVolume", "persistentvolumes", "v1", False),
        Kind("PersistentVolumeClaim", "persistentvolumeclaims", "v1", True),
        Kind("StorageClass", "storageclasses", _STORAGE, False),
        Kind("CSINode", "csinodes", _STORAGE, False),
        Kind("VolumeAttachment", "volumeattachments", _STORAGE, False),
        Kind("DeviceClass", "deviceclasses", _DEVICES, False),
        Kind("ResourceSlice", "resourceslices", _DEVICES, False),
        Kind("ResourceClaim", "resourceclaims", _DEVICES, True),
        Kind("ResourceClaimTemplate", "resourceclaimtemplates", _DEVICES, True),
    )
}
WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "Job")
TARGETS = ("ClusterTarget", "Target")
SOURCES = ("ClusterSource", "Source")
# By plural. A scenario cannot touch the Anchor.
KIND_NAMES = {kind.plural: kind.name for kind in KINDS.values()} | {"anchors": "Anchor"}
