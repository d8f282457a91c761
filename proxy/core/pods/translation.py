"""Makes the template of a pod's delegate: its raw JSON, less what belongs to the source.

Nothing in it may differ between the pods of one workload without need, since equal bytes share
their work.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy

import msgspec

from berth.api import admiralty
from berth.api.names import GROUP, SOURCE_NAME, VIRTUAL_NODE
from berth.api.parts import parts_of
from berth.api.wishes import Wishes, read_wishes
from berth.kube.objects import PREFERRED, REQUIRED, Json, Meta, Pod
from proxy.core.pods import tolerations
from proxy.core.pods.source import SourcePod

# The source's admission or scheduling set these, and the target's will set its own.
_SOURCE_FIELDS = (
    "ephemeralContainers",
    "nodeName",
    "overhead",
    "preemptionPolicy",
    "priority",
    "schedulerName",
    "schedulingGates",
)
_SOURCE_MARKS = (
    f"{GROUP}/",
    admiralty.PREFIX,
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/limit-ranger",
)
_TOKEN_VOLUME = "kube-api-access-"


class _RawPod(msgspec.Struct):
    spec: Json


_decode_raw = msgspec.json.Decoder(_RawPod).decode


def template_of(pod: SourcePod, brings: Json | None = None) -> bytes:
    spec = _decode_raw(pod.raw).spec
    for field in _SOURCE_FIELDS:
        spec.pop(field, None)
    spec["tolerations"] = tolerations.original(pod)
    containers = spec["containers"] + spec.get("initContainers", [])
    _drop_token(spec, containers)
    _unmerge_label_keys(spec, pod.metadata.labels)
    if speaks_of_virtual_nodes(pod.metadata.annotations):
        _drop_virtual_node_terms(spec)
    _keep_name(spec, containers)
    metadata = {
        "labels": _without_source_marks(pod.metadata.labels),
        "annotations": _without_source_marks(pod.metadata.annotations),
    }
    template = {"metadata": metadata, "spec": spec}
    return msgspec.json.encode(template | {"brings": brings} if brings else template)


def direct_template_of(pod: Pod) -> bytes:
    """For a pod that would run where it is, and so as admission left it."""
    marks = _without_source_marks(pod.metadata.annotations)
    return msgspec.json.encode(Pod(Meta(labels=pod.metadata.labels, annotations=marks), pod.spec))


def parts_for_delegate(pod: SourcePod) -> Json:
    outline, meta = pod.outline, pod.metadata
    if outline.ephemeral_containers:
        added = list(deepcopy(outline.ephemeral_containers))
        _drop_token({"volumes": pod.view.spec.volumes}, added)
        _keep_name({}, added)
        outline = msgspec.structs.replace(outline, ephemeral_containers=tuple(added))
    labels, annotations = map(_without_source_marks, (meta.labels, meta.annotations))
    return parts_of(labels, annotations, outline, pod.view.status.conditions)


def _keep_name(spec: Json, containers: list[Json]) -> None:
    for reference in _downward_references(spec, containers):
        if reference.get("fieldPath") == "metadata.name":
            reference["fieldPath"] = f"metadata.annotations['{SOURCE_NAME}']"


def _without_source_marks(marks: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in marks.items() if not key.lower().startswith(_SOURCE_MARKS)}


def speaks_of_virtual_nodes(annotations: dict[str, str]) -> bool:
    """Whether the constraints in the pod's spec apply to them too."""
    if not any(key.lower() == admiralty.CONSTRAINTS_FROM_SPEC for key in annotations):
        return False
    wishes = read_wishes(annotations)
    return isinstance(wishes, Wishes) and wishes.constraints_from_spec


def _drop_virtual_node_terms(spec: Json) -> None:
    """The proxy has judged these, and no real node could satisfy them."""

    def virtual(key: str, values: Sequence[str] = ()) -> bool:
        own = key.startswith((admiralty.PREFIX, admiralty.PROVIDER, VIRTUAL_NODE))
        return own or admiralty.ROLE_LABELS.get(key) in values

    def remains(term: Json) -> bool:
        term.pop("matchFields", None)
        expressions = term.get("matchExpressions", ())
        term["matchExpressions"] = [
            e for e in expressions if not virtual(e["key"], e.get("values", ()))
        ]
        return bool(term["matchExpressions"])

    selector, spread = spec.get("nodeSelector", {}), spec.get("topologySpreadConstraints", ())
    spec["nodeSelector"] = {key: v for key, v in selector.items() if not virtual(key, [v])}
    spec["topologySpreadConstraints"] = [c for c in spread if not virtual(c["topologyKey"])]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    affinity[PREFERRED] = [t for t in affinity.get(PREFERRED, ()) if remains(t["preference"])]
    # Terms are alternatives, so one with nothing left admits every node.
    if not all(map(remains, affinity.get(REQUIRED, {}).get("nodeSelectorTerms", ()))):
        del affinity[REQUIRED]


def _drop_token(spec: Json, containers: list[Json]) -> None:
    volumes = spec.get("volumes", [])
    tokens = {
        v["name"] for v in volumes if v["name"].startswith(_TOKEN_VOLUME) and "projected" in v
    }
    if tokens:
        spec["volumes"] = [volume for volume in volumes if volume["name"] not in tokens]
        for container in containers:
            mounts = container.get("volumeMounts", [])
            container["volumeMounts"] = [mount for mount in mounts if mount["name"] not in tokens]


def _unmerge_label_keys(spec: Json, labels: dict[str, str]) -> None:
    """An API server adds `matchLabelKeys` to the selector, and refuses a pod that has both."""
    for term in selecting_terms(spec):
        expressions = term.get("labelSelector", {}).get("matchExpressions", [])
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in labels.keys() & term.get(field, ()):
                merged = [e for e in expressions if (e["key"], e["operator"]) == (key, operator)]
                if merged:
                    expressions.remove(merged[-1])


def selecting_terms(spec: Json) -> Iterator[Json]:
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(kind, {})
        yield from rules.get(REQUIRED, ())
        for weighted in rules.get(PREFERRED, ()):
            yield weighted["podAffinityTerm"]


def _downward_references(spec: Json, containers: list[Json]) -> Iterator[Json]:
    for container in containers:
        for variable in container.get("env", ()):
            yield variable.get("valueFrom", {}).get("fieldRef", {})
    for volume in spec.get("volumes", ()):
        for source in (volume, *(volume.get("projected", {}).get("sources") or ())):
            for item in source.get("downwardAPI", {}).get("items", ()):
                yield item.get("fieldRef", {})
