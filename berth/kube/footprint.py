"""What a pod takes from its node, by kube-scheduler's arithmetic."""

from collections.abc import Mapping
from weakref import WeakValueDictionary

import msgspec

from berth.kube.objects import Container, ContainerPort, Pod, Resources, find_condition
from berth.kube.quantity import amounts

Amounts = dict[str, int]

# For scoring, a container that asks for nothing still counts as this much.
_ASSUMED = {"cpu": 100, "memory": 200 * 2**20}


class Footprint(msgspec.Struct, frozen=True, weakref=True):
    """Like pods share one, so its members must not be changed."""

    # No zeros. Includes one of the resource `pods`.
    requests: Amounts
    # CPU and memory as scores count them.
    scored: Amounts
    host_ports: tuple[ContainerPort, ...]


class _Needs(msgspec.Struct, array_like=True):
    """All that a footprint depends on."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...]
    resources: Resources
    overhead: dict[str, str]
    # By container name: the requests that are in force, and those that the kubelet has allocated.
    actual: dict[str, tuple[dict[str, str], dict[str, str]]] = {}
    resize_refused: bool = False


_in_use: WeakValueDictionary[bytes, Footprint] = WeakValueDictionary()


def footprint(pod: Pod) -> Footprint:
    spec, status = pod.spec, pod.status
    needs = _Needs(spec.containers, spec.init_containers, spec.resources, spec.overhead)
    if status.container_statuses:
        for each in status.container_statuses + status.init_container_statuses:
            if each.resources is not None:
                needs.actual[each.name] = each.resources.requests, each.allocated_resources
        pending = find_condition(status.conditions, "PodResizePending")
        needs.resize_refused = pending.get("reason") == "Infeasible"
    key = msgspec.msgpack.encode(needs)
    return _in_use.get(key) or _in_use.setdefault(key, _work_out(needs))


def _work_out(needs: _Needs) -> Footprint:
    lasting = (*needs.containers, *filter(_is_sidecar, needs.init_containers))
    asked = {
        c.name: amounts(c.resources.requests) for c in needs.containers + needs.init_containers
    }
    for container in lasting:
        # While a resize is under way, the larger size is taken.
        if actual := needs.actual.get(container.name):
            size = asked[container.name] = {} if needs.resize_refused else asked[container.name]
            for requests in actual:
                _raise_to(size, amounts(requests))
    total = _total(needs, asked)
    # With pod-level requests, only for what nothing in the pod asks for.
    assumed = {r: n for r, n in _ASSUMED.items() if not (needs.resources.requests and r in total)}
    scored = _total(needs, {name: assumed | requests for name, requests in asked.items()})
    return Footprint(
        {resource: n for resource, n in total.items() if n} | {"pods": 1},
        {resource: scored.get(resource, 0) for resource in _ASSUMED},
        tuple(port for container in lasting for port in container.ports if port.host_port),
    )


def _is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def _total(needs: _Needs, asked: Mapping[str, Amounts]) -> Amounts:
    total: Amounts = {}
    startup_peak: Amounts = {}
    for container in needs.init_containers:
        if _is_sidecar(container):
            _add(total, asked[container.name])
        else:
            _raise_to(startup_peak, _add(dict(total), asked[container.name]))
    for container in needs.containers:
        _add(total, asked[container.name])
    _raise_to(total, startup_peak)
    if needs.resources.requests:
        total |= amounts(needs.resources.requests)
    return _add(total, amounts(needs.overhead)) if needs.overhead else total


def _add(total: Amounts, more: Amounts) -> Amounts:
    for resource, n in more.items():
        total[resource] = total.get(resource, 0) + n
    return total


def _raise_to(peak: Amounts, other: Amounts) -> None:
    for resource, n in other.items():
        peak[resource] = max(peak.get(resource, 0), n)
