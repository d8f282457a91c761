"""What a snapshot keeps: only the fields listed here, which are those that scheduling reads.

So nothing leaks by a field that was overlooked, or that a later Kubernetes adds.
"""

from collections.abc import Mapping
from typing import Any

from berth.api.wishes import READ_ANNOTATIONS
from berth.framework.listers import special_kind
from berth.kube.objects import Json
from berthctl.simulation.schema import fields_of
from candidate.plugins.volumes import MIGRATED_DRIVERS

# By field: the fields to keep of it, or of each of its items. None keeps it whole.
Shape = Mapping[str, "Shape | None"]


def _fields(whole: str = "", **parts: Shape) -> Shape:
    return dict.fromkeys(whole.split()) | parts


_CONTAINER = _fields(
    "name image resources restartPolicy", ports=_fields("containerPort hostPort hostIP protocol")
)
_POD = _fields(
    "affinity hostNetwork nodeName nodeSelector os overhead preemptionPolicy priority "
    "priorityClassName resourceClaims resources restartPolicy schedulerName schedulingGates "
    "tolerations topologySpreadConstraints",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
)
_VOLUME_CLAIM = _fields("accessModes resources storageClassName volumeMode volumeName")
_VOLUME = _fields(
    "name persistentVolumeClaim", ephemeral=_fields(volumeClaimTemplate=_fields(spec=_VOLUME_CLAIM))
)
_DEVICE_CLAIM = _fields(devices=_fields("requests constraints"))
_ALLOCATION = _fields("nodeSelector", devices=_fields("results"))
_TARGET = _fields(spec=_fields("failoverAfter filterWait properties scaleUp self taints"))
_SOURCE = _fields(spec=_fields("alwaysHandover follow namespaces preBindWait quota"))

SHAPES: Mapping[str, Shape] = {
    "Namespace": {},
    "PriorityClass": _fields("value globalDefault preemptionPolicy"),
    "ClusterTarget": _TARGET,
    "Target": _TARGET,
    "ClusterSource": _SOURCE,
    "Source": _SOURCE,
    "PlacementPolicy": _fields("spec"),
    "Node": _fields(
        spec=_fields("taints unschedulable"),
        status=_fields("allocatable images", conditions=_fields("type status")),
    ),
    "Service": _fields(spec=_fields("selector")),
    "StorageClass": _fields("provisioner volumeBindingMode allowedTopologies"),
    "PersistentVolume": _fields(
        spec=_fields(
            "accessModes capacity nodeAffinity storageClassName volumeMode",
            claimRef=_fields("namespace name"),
            csi=_fields("driver volumeHandle"),
        )
    ),
    "PersistentVolumeClaim": _fields(spec=_VOLUME_CLAIM, status=_fields("phase")),
    "CSINode": _fields(spec=_fields(drivers=_fields("name nodeID allocatable"))),
    "VolumeAttachment": _fields(
        spec=_fields("attacher nodeName", source=_fields("persistentVolumeName"))
    ),
    "DeviceClass": _fields(spec=_fields("selectors extendedResourceName")),
    "ResourceSlice": _fields("spec"),
    "ResourceClaimTemplate": _fields(spec=_fields(spec=_DEVICE_CLAIM)),
    "ResourceClaim": _fields(
        spec=_DEVICE_CLAIM, status=_fields("reservedFor", allocation=_ALLOCATION)
    ),
    "Pod": _fields(spec=_POD),
}
_METADATA = _fields("name namespace labels")
_OWNER = _fields("apiVersion kind name uid controller")
_STORAGE_MARKS = ("pv.kubernetes.io/bind-completed", "volume.beta.kubernetes.io/storage-class")


def scrubbed(api_version: str, kind: str, found: Json) -> Json:
    meta: Json = _keep(found["metadata"], _METADATA)
    kept = {"apiVersion": api_version, "kind": kind, "metadata": meta} | _keep(found, SHAPES[kind])
    given = found["metadata"].get("annotations", {})
    marks = {key: given[key] for key in _STORAGE_MARKS if key in given}
    if kind == "Pod":
        marks = {key: text for key, text in given.items() if key.lower() in READ_ANNOTATIONS}
        if owners := found["metadata"].get("ownerReferences"):
            meta["ownerReferences"] = _keep(owners, _OWNER)
        if volumes := [_volume(v) for v in found["spec"].get("volumes", ()) if special_kind(v)]:
            kept["spec"]["volumes"] = volumes
    if kind == "PersistentVolume":
        for source in MIGRATED_DRIVERS.keys() & found["spec"].keys():
            kept["spec"][source] = _stand_in("V1PersistentVolumeSpec", source)
    if marks:
        meta["annotations"] = marks
    return dict(kept)


def _volume(volume: Json) -> Json:
    kept: Json = _keep(volume, _VOLUME)
    source = special_kind(volume) or ""
    return kept if source in kept else kept | {source: _stand_in("V1Volume", source)}


def _stand_in(model: str, source: str) -> Json:
    """For a kind of volume that Berth does not judge: its required fields, with nothing in them."""
    if not (own_model := fields_of(model)[0].get(source)):
        return {}
    types, required = fields_of(own_model)
    blanks = {"str": "left-out", "int": 0, "List[str]": ["left-out"]}
    return {name: blanks.get(types[name], {}) for name in required}


def _keep(value: Any, shape: Shape | None) -> Any:
    if shape is None or value is None:
        return value
    if isinstance(value, list):
        return [_keep(item, shape) for item in value]
    return {key: _keep(value[key], part) for key, part in shape.items() if key in value}
