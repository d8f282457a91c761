"""The status that a source pod should have: its delegate's, or one for the lack of that."""

from collections.abc import Iterable

from msgspec.structs import replace

from berth.kube.objects import (
    Container,
    ContainerStatus,
    Json,
    PodStatus,
    Resources,
    find_condition,
    with_condition,
)
from proxy.core.lifecycle.steps import TARGET_LOST, Delegate
from proxy.core.pods.source import SourcePod

_PRESET = "The pod was created with a virtual node as its nodeName. Create it without one."
_DISRUPTION = "DisruptionTarget"
_RESIZING = ("PodResizePending", "PodResizeInProgress")
_STARTING = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
_CONDITIONS = (*_STARTING, *_RESIZING, _DISRUPTION)
_CONDITION_FIELDS = ("type", "status", "reason", "message")


def mirrored(pod: SourcePod, delegate: Delegate, target: str, now: str) -> PodStatus:
    own, theirs = pod.view.status, delegate.status
    conditions = tuple(
        condition
        for condition in own.conditions
        if condition["type"] not in _RESIZING
        or find_condition(theirs.conditions, condition["type"])
    )
    debuggers = [Container(container["name"]) for container in pod.outline.ephemeral_containers]
    if pod.placed and find_condition(conditions, "PodScheduled").get("status") == "False":
        conditions = with_condition(conditions, {"type": "PodScheduled", "status": "True"}, now)
    for condition in theirs.conditions:
        conditions = _adopt(conditions, condition, now)
    status = replace(
        theirs,
        nominated_node_name=own.nominated_node_name,
        conditions=conditions,
        container_statuses=_of_own(theirs.container_statuses, pod.view.spec.containers),
        init_container_statuses=_of_own(
            theirs.init_container_statuses, pod.view.spec.init_containers
        ),
        ephemeral_container_statuses=_of_own(theirs.ephemeral_container_statuses, debuggers),
    )
    if status.finished and delegate.interrupted and not pod.deleting:
        return _deleted(status, target, now)
    return status


def ended(pod: SourcePod, delegate: Delegate | None, target: str, now: str) -> PodStatus:
    """The terminal status of a pod whose delegate is no more."""
    seen = delegate and not delegate.absence and not delegate.never_ran
    status = mirrored(pod, delegate, target, now) if delegate and seen else pod.view.status
    if status.finished:
        return status
    if not (pod.choice or seen or pod.deleting or status.admitted):
        return replace(_failed(status, now), reason="NodeNamePreset", message=_PRESET)
    return _failed(status, now) if pod.deleting else _deleted(_failed(status, now), target, now)


def unready(pod: SourcePod, message: str, now: str) -> PodStatus:
    own = pod.view.status
    condition = {"type": "Ready", "status": "False", "reason": TARGET_LOST, "message": message}
    return replace(own, conditions=with_condition(own.conditions, condition, now))


def evicted(pod: SourcePod, message: str, now: str) -> PodStatus:
    return _disrupted(_failed(pod.view.status, now), TARGET_LOST, message, now)


def phase_only(own: PodStatus, theirs: PodStatus) -> PodStatus:
    return replace(
        own, phase=theirs.phase, reason=theirs.reason[:128], message=theirs.message[:1024]
    )


def _failed(status: PodStatus, now: str) -> PodStatus:
    conditions = status.conditions
    for kind in ("Ready", "ContainersReady"):
        condition = {"type": kind, "status": "False", "reason": "PodFailed"}
        conditions = with_condition(conditions, condition, now)
    return replace(
        status,
        phase="Failed",
        conditions=conditions,
        container_statuses=tuple(map(_lost, status.container_statuses)),
        init_container_statuses=tuple(map(_lost, status.init_container_statuses)),
        ephemeral_container_statuses=tuple(map(_lost, status.ephemeral_container_statuses)),
    )


def _adopt(conditions: tuple[Json, ...], theirs: Json, now: str) -> tuple[Json, ...]:
    kind = theirs.get("type")
    if kind not in _CONDITIONS or "status" not in theirs:
        return conditions
    own = find_condition(conditions, kind)
    if all(own.get(field) == theirs.get(field) for field in _CONDITION_FIELDS):
        return conditions
    if kind == _DISRUPTION and own.get("status") == "True":
        return conditions
    adopted = {field: theirs[field] for field in _CONDITION_FIELDS if field in theirs}
    return with_condition(conditions, adopted, theirs.get("lastTransitionTime") or now)


def _of_own(
    statuses: Iterable[ContainerStatus], containers: Iterable[Container]
) -> tuple[ContainerStatus, ...]:
    """Not the sidecars that the target injected."""
    asked = {container.name: container.resources for container in containers}
    return tuple(
        replace(status, resources=_sizes(status, asked[status.name]), allocated_resources={})
        for status in statuses
        if status.name in asked
    )


def _sizes(status: ContainerStatus, asked: Resources) -> Resources | None:
    """An API server resizes no running container whose status lacks them.

    Not those that the target's admission added, which the source's quota would count.
    """
    if (theirs := status.resources) is None:
        return None
    return Resources(
        {name: amount for name, amount in theirs.requests.items() if name in asked.requests},
        {name: amount for name, amount in theirs.limits.items() if name in asked.limits},
    )


def _lost(container: ContainerStatus) -> ContainerStatus:
    if "terminated" in container.state:
        return container
    unknown = {"exitCode": 137, "reason": "ContainerStatusUnknown"}
    return replace(container, ready=False, started=False, state={"terminated": unknown})


def _deleted(status: PodStatus, target: str, now: str) -> PodStatus:
    return _disrupted(status, "DelegateDeleted", f"The pod was deleted in target {target}.", now)


def _disrupted(status: PodStatus, reason: str, message: str, now: str) -> PodStatus:
    condition = {"type": _DISRUPTION, "status": "True", "reason": reason, "message": message}
    conditions = _adopt(status.conditions, condition, now)
    return replace(status, phase="Failed", reason=reason, message=message, conditions=conditions)
