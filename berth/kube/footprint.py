"""What a pod takes from its node, by kube-scheduler's arithmetic."""

from collections.abc import Mapping
from typing import NamedTuple

from berth.kube.objects import Container, ContainerPort, Pod, find_condition
from berth.kube.quantity import amounts

Amounts = dict[str, int]

# For scoring, a container that asks for nothing still counts as this much.
_ASSUMED = {"cpu": 100, "memory": 200 * 2**20}


class Footprint(NamedTuple):
    # No zeros. Includes one of the resource `pods`.
    requests: Amounts
    # CPU and memory as scores count them.
    scored: Amounts
    host_ports: tuple[ContainerPort, ...]


def footprint(pod: Pod) -> Footprint:
    spec = pod.spec
    lasting = (*spec.containers, *(c for c in spec.init_containers if _is_sidecar(c)))
    asked = {c.name: amounts(c.resources.requests) for c in spec.containers + spec.init_containers}
    if pod.status.container_statuses:
        _count_resize(pod, asked, {container.name for container in lasting})
    total = _total(pod, asked)
    # With pod-level requests, only for what nothing in the pod asks for.
    assumed = {r: n for r, n in _ASSUMED.items() if not (spec.resources.requests and r in total)}
    scored = _total(pod, {name: assumed | requests for name, requests in asked.items()})
    return Footprint(
        {resource: n for resource, n in total.items() if n} | {"pods": 1},
        {resource: scored.get(resource, 0) for resource in _ASSUMED},
        tuple(port for container in lasting for port in container.ports if port.host_port),
    )


def _is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def _count_resize(pod: Pod, asked: dict[str, Amounts], resizable: set[str]) -> None:
    """While a resize is under way, the larger size is taken."""
    status = pod.status
    refused = find_condition(status.conditions, "PodResizePending").get("reason") == "Infeasible"
    for container in status.container_statuses + status.init_container_statuses:
        if container.resources is not None and container.name in resizable:
            size = {} if refused else asked[container.name]
            _raise_to(size, amounts(container.resources.requests))
            _raise_to(size, amounts(container.allocated_resources))
            asked[container.name] = size


def _total(pod: Pod, asked: Mapping[str, Amounts]) -> Amounts:
    spec = pod.spec
    total: Amounts = {}
    startup_peak: Amounts = {}
    for container in spec.init_containers:
        if _is_sidecar(container):
            _add(total, asked[container.name])
        else:
            _raise_to(startup_peak, _add(dict(total), asked[container.name]))
    for container in spec.containers:
        _add(total, asked[container.name])
    _raise_to(total, startup_peak)
    if spec.resources.requests:
        total |= amounts(spec.resources.requests)
    return _add(total, amounts(spec.overhead)) if spec.overhead else total


def _add(total: Amounts, more: Amounts) -> Amounts:
    for resource, n in more.items():
        total[resource] = total.get(resource, 0) + n
    return total


def _raise_to(peak: Amounts, other: Amounts) -> None:
    for resource, n in other.items():
        peak[resource] = max(peak.get(resource, 0), n)
