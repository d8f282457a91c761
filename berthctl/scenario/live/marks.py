"""The marks by which a scenario's objects are known, and kept apart from all others."""

from collections.abc import Iterator
from copy import deepcopy

from berth.api.names import SCENARIO
from berth.kube.objects import Json

# Where each kind keeps the template of its pods.
_TEMPLATES = {"CronJob": ("spec", "jobTemplate", "spec", "template")} | dict.fromkeys(
    ("DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"),
    ("spec", "template"),
)


def is_marked(manifest: Json, uid: str) -> bool:
    return bool(manifest["metadata"].get("labels", {}).get(SCENARIO) == uid)


def marked(manifest: Json, uid: str) -> Json:
    """A copy with the label on it, and on all that will be made from it.

    Its nodes get a taint that its pods tolerate, so that other pods stay off nodes that will go.
    """
    manifest = deepcopy(manifest)
    pod, kind = pod_of(manifest), manifest["kind"]
    for part in filter(None, (manifest, pod, *_claim_templates(manifest))):
        _part(_part(part, "metadata"), "labels")[SCENARIO] = uid
    taint = {"key": SCENARIO, "value": uid, "effect": "NoSchedule"}
    if kind == "Node":
        _add(_part(manifest, "spec"), "taints", taint)
    elif pod:
        _add(_part(pod, "spec"), "tolerations", taint | {"operator": "Equal"})
    return manifest


def pod_of(manifest: Json) -> Json | None:
    """The pod that it is, or the template of those that it makes."""
    if manifest["kind"] not in _TEMPLATES:
        return manifest if manifest["kind"] == "Pod" else None
    for key in _TEMPLATES[manifest["kind"]]:
        manifest = manifest[key] if isinstance(manifest.get(key), dict) else {}
    return manifest or None


def _claim_templates(manifest: Json) -> Iterator[Json]:
    if manifest["kind"] == "StatefulSet":
        listed = _part(manifest, "spec").get("volumeClaimTemplates")
        yield from (t for t in listed if isinstance(t, dict)) if isinstance(listed, list) else ()


def _part(parent: Json, key: str) -> Json:
    """What is of the wrong type stays as it is, for the API server to name."""
    if parent.get(key) is None:
        parent[key] = {}
    return found if isinstance(found := parent[key], dict) else {}


def _add(parent: Json, key: str, entry: Json) -> None:
    if isinstance(entries := parent.get(key) or [], list) and entry not in entries:
        parent[key] = [*entries, entry]
