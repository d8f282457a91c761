"""Simulated nodes. They have no address, so that no API server dials one."""

import time

from berth.kube.heartbeat import healthy_conditions
from berth.kube.objects import Json

DEFAULT_ROOM = {"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "110"}


def kubelet_labels(name: str) -> dict[str, str]:
    hostname = name[:63].rstrip(".-")
    return {
        "kubernetes.io/hostname": hostname,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }


def ready_status(room: dict[str, str]) -> Json:
    conditions = healthy_conditions(time.time(), "SimulatedKubelet")
    return {"capacity": room, "allocatable": room, "conditions": conditions}


def node_manifest(
    name: str, room: dict[str, str] | None = None, labels: dict[str, str] | None = None
) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": kubelet_labels(name) | (labels or {})},
        "status": ready_status(DEFAULT_ROOM | (room or {})),
    }
