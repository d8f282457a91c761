"""What a kubelet would say of a pod: whether it is admitted, and its status from then on."""

import zlib
from collections.abc import Collection

from berth.kube.footprint import Footprint, footprint
from berth.kube.matching import equalities, ports_collide, satisfies_all, tolerates
from berth.kube.objects import (
    Container,
    Json,
    Node,
    NodeSelectorTerm,
    Pod,
    find_condition,
    with_condition,
)
from berth.kube.quantity import amounts

_STANDARD = ("pods", "cpu", "memory", "ephemeral-storage")


def rejection(pod: Pod, node: Node, others: Collection[Footprint]) -> Json | None:
    """The status of a pod that the node turns away, for the first check that it fails."""
    reason = _first_failure(pod, node, others)
    if not reason:
        return None
    message = f"Pod was rejected: Node {node.metadata.name} failed the check {reason}"
    return {"phase": "Failed", "reason": reason, "message": message}


def _first_failure(pod: Pod, node: Node, others: Collection[Footprint]) -> str | None:
    spec, own = pod.spec, footprint(pod)
    if spec.os and spec.os["name"] != node.metadata.labels.get("kubernetes.io/os", "linux"):
        return "PodOSNotSupported"
    room = amounts(node.status.allocatable)
    # An extended resource that the node does not list is ignored.
    for resource in (*_STANDARD, *sorted(r for r in own.requests if r in room or "/" not in r)):
        used = sum(other.requests.get(resource, 0) for other in others)
        if resource in own.requests and own.requests[resource] + used > room.get(resource, 0):
            return f"OutOf{resource}"
    required = spec.affinity.node_affinity.required
    if not satisfies_all(equalities(spec.node_selector), node.metadata.labels) or (
        required and not any(_selects(term, node) for term in required.node_selector_terms or ())
    ):
        return "NodeAffinity"
    taken = [port for other in others for port in other.host_ports]
    if any(ports_collide(mine, theirs) for mine in own.host_ports for theirs in taken):
        return "NodePorts"
    if any(
        t.effect == "NoExecute" and not tolerates(spec.tolerations, t) for t in node.spec.taints
    ):
        return "TaintToleration"
    return None


def _selects(term: NodeSelectorTerm, node: Node) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and satisfies_all(term.match_expressions, node.metadata.labels)
        and satisfies_all(term.match_fields, {"metadata.name": node.metadata.name})
    )


def running(pod: Pod, now: str) -> Json:
    # On loopback, since an API server may dial a pod.
    number = zlib.crc32(pod.metadata.uid.encode())
    address = f"127.{128 + (number >> 16) % 127}.{(number >> 8) % 256}.{1 + number % 254}"
    state = {"running": {"startedAt": now}}
    return {
        "phase": "Running",
        "startTime": now,
        "podIP": address,
        "podIPs": [{"ip": address}],
        **_containers(pod, state, now),
        "conditions": with_condition(
            _conditions(pod, {"status": "True"}, now), _readiness(pod), now
        ),
    }


def up_to_date(pod: Pod) -> bool:
    """Whether a running pod's status shows its images, sizes and readiness."""
    shown = [(status.image, status.resources) for status in pod.status.container_statuses]
    ready = find_condition(pod.status.conditions, "Ready").get("status")
    asked = [(container.image, container.resources) for container in pod.spec.containers]
    return shown == asked and ready == _readiness(pod)["status"]


def _readiness(pod: Pod) -> Json:
    gates = (
        find_condition(pod.status.conditions, g["conditionType"]) for g in pod.spec.readiness_gates
    )
    if all(gate.get("status") == "True" for gate in gates):
        return {"type": "Ready", "status": "True"}
    return {"type": "Ready", "status": "False", "reason": "ReadinessGatesNotReady"}


def ended(pod: Pod, exit_code: int, now: str) -> Json:
    phase = "Failed" if exit_code else "Succeeded"
    started = pod.status.start_time or now
    unready = {"status": "False", "reason": "PodFailed" if exit_code else "PodCompleted"}
    return {
        "phase": phase,
        **_containers(pod, _terminated(exit_code, started, now), started),
        "conditions": _conditions(pod, unready, now),
    }


def _terminated(exit_code: int, started: str, finished: str) -> Json:
    reason = "Error" if exit_code else "Completed"
    times = {"startedAt": started, "finishedAt": finished}
    return {"terminated": {"exitCode": exit_code, "reason": reason} | times}


def _containers(pod: Pod, state: Json, started: str) -> Json:
    def status(container: Container, state: Json) -> Json:
        return {
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "containerID": f"sandbox://{pod.metadata.uid}-{container.name}",
            "ready": "running" in state,
            "started": "running" in state,
            "restartCount": 0,
            "resources": container.resources,
            "state": state,
        }

    done = _terminated(0, started, started)
    sidecar_state = state if "running" in state else done
    return {
        "containerStatuses": [status(container, state) for container in pod.spec.containers],
        "initContainerStatuses": [
            status(container, sidecar_state if container.restart_policy else done)
            for container in pod.spec.init_containers
        ],
    }


def _conditions(pod: Pod, readiness: Json, now: str) -> tuple[Json, ...]:
    conditions = pod.status.conditions
    for kind in ("PodScheduled", "Initialized"):
        conditions = with_condition(conditions, {"type": kind, "status": "True"}, now)
    for kind in ("ContainersReady", "Ready"):
        conditions = with_condition(conditions, {"type": kind} | readiness, now)
    return conditions
