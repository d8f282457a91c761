"""A new virtual node, and its Target's labels on it. Those that others put there stay."""

import re
from collections.abc import Mapping

from berth.api.names import TARGET_LABELS, VIRTUAL_NODE
from berth.kube.calls import Request, patch, resource_path
from berth.kube.heartbeat import healthy_conditions
from berth.kube.objects import Json, Node

READY_REASON = "BerthProxyRunning"
# These would give the node a role, draw DaemonSets to it, or have a GitOps tool prune it.
_RESERVED = re.compile(
    r"(?!topology\.kubernetes\.io/)([^/]*\.)?"
    r"(kubernetes\.io|k8s\.io|berth\.dev|argoproj\.io|fluxcd\.io|helm\.sh)/"
)


def virtual_node(name: str, now: float) -> Json:
    # No room at all: the source's scheduler neither places nor preempts here, and autoscalers of
    # add-ons count no cores. A Binding ignores both this and the taint.
    room = {"cpu": "0", "memory": "0", "pods": "0"}
    labels = {
        VIRTUAL_NODE: "true",
        "node-role.kubernetes.io/berth": "",
        "node.kubernetes.io/exclude-from-external-load-balancers": "true",
        "node.kubernetes.io/exclude-disruption": "true",
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": VIRTUAL_NODE, "effect": "NoSchedule"}]},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": healthy_conditions(now, READY_REASON),
        },
    }


def relabel(node: Node, target_labels: Mapping[str, str]) -> Request | None:
    meta = node.metadata
    wanted = {key: value for key, value in target_labels.items() if not _RESERVED.match(key)}
    copied = set(filter(None, meta.annotations.get(TARGET_LABELS, "").split(",")))
    if copied == wanted.keys() and wanted.items() <= meta.labels.items():
        return None
    change = {
        "labels": dict.fromkeys(key for key in copied if not _RESERVED.match(key)) | wanted,
        "annotations": {TARGET_LABELS: ",".join(sorted(wanted)) or None},
        "resourceVersion": meta.resource_version,
    }
    return patch(resource_path("nodes", name=meta.name), {"metadata": change})
