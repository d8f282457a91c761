"""Gives a virtual node its Target's labels, and leaves those alone that others put there."""

import re
from collections.abc import Mapping

from berth.api.names import TARGET_LABELS
from berth.kube.calls import Request, patch, resource_path
from berth.kube.objects import Node

# These would give the node a role, draw DaemonSets to it, or have a GitOps tool prune it.
_RESERVED = re.compile(
    r"(?!topology\.kubernetes\.io/)([^/]*\.)?"
    r"(kubernetes\.io|k8s\.io|berth\.dev|argoproj\.io|fluxcd\.io|helm\.sh)/"
)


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
