"""What an API server's own admission makes of a new pod."""

from collections.abc import Mapping

import msgspec

from berth.kube.objects import Json
from berthctl.simulation.store import Stored
from proxy.core.pods.translation import selecting_terms

_SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}


def admit(pod: Json, priority_classes: Mapping[str, Stored]) -> Json:
    """Raises ValueError with the refusal."""
    spec = pod["spec"]
    if priority_classes or "priorityClassName" in spec:
        spec = spec | _priority(spec, priority_classes)
    if "affinity" in spec or "topologySpreadConstraints" in spec:
        spec = _with_label_keys_merged(spec, pod["metadata"].get("labels") or {})
    return pod if spec is pod["spec"] else pod | {"spec": spec}


def _priority(spec: Json, classes: Mapping[str, Stored]) -> Json:
    name = spec.get("priorityClassName")
    if name in _SYSTEM_PRIORITIES:
        return {"priority": _SYSTEM_PRIORITIES[name]}
    if name and name not in classes:
        raise ValueError(f"no PriorityClass with name {name} was found")
    defaults = (each.json for each in classes.values() if each.json.get("globalDefault"))
    if not (found := classes[name].json if name else next(defaults, None)):
        return {}
    return {
        "priorityClassName": found["metadata"]["name"],
        "priority": found.get("value", 0),
        "preemptionPolicy": found.get("preemptionPolicy", "PreemptLowerPriority"),
    }


def _with_label_keys_merged(spec: Json, labels: Json) -> Json:
    if b"atchLabelKeys" not in (raw := msgspec.json.encode(spec)):
        return spec
    spec = msgspec.json.decode(raw, type=Json)
    for term in selecting_terms(spec):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    same = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(same)
    return spec
