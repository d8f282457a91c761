"""Dynamic resource allocation: which nodes have the devices that a pod claims.

The plugin judges and reserves, but leaves the allocation itself to the target's scheduler, pinned
to the reserved node. Two allocators that cannot see each other could give one device to two pods.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from cachetools import LRUCache

from berth.framework.dra import BROUGHT_TEMPLATE, Device
from berth.framework.listers import Change, NodeLister
from berth.framework.plugin import Cycle, Handle, Plugin
from berth.framework.selection import node_selector, select_nodes
from berth.framework.verdicts import SKIP, Handover, Mask, Prospect, Refusal, Skip, Veto
from berth.kube.device_selectors import BeyondJudgingError, device_selector
from berth.kube.objects import Json, Pod
from berth.settings.config import Section

# The CEL expressions that a device must all satisfy.
_Selectors = tuple[str, ...]
_Demand = Counter[_Selectors]

_MAX_KINDS_OF_DEVICE = 5
_MAX_DEVICES_PER_CLAIM = 32
_MAX_USERS_OF_CLAIM = 256
_PLAIN_REQUEST_FIELDS = {"deviceClassName", "selectors", "allocationMode", "count"}


class DynamicResourcesArgs(Section):
    without_effect = frozenset({"filterTimeout"})


class _UnmetError(Exception):
    """No node can meet the claim."""


class DynamicResources(Plugin[NodeLister]):
    name = "DynamicResources"
    args_model = DynamicResourcesArgs
    wakes_on = frozenset(
        {
            Change.POD_REMOVED,
            Change.DEVICE_CLASS,
            Change.RESOURCE_SLICE,
            Change.RESOURCE_CLAIM,
            Change.CLAIM_TEMPLATE,
        }
    )

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        assert handle.dra
        self._dra = handle.dra
        self._devices: Sequence[Device] = ()
        self._devices_version = 0
        self._matches: LRUCache[_Selectors, Mask] = LRUCache(256)

    def pre_filter(self, pod: Pod) -> Skip | None:
        return None if pod.spec.resource_claims else SKIP

    def filter(self, pod: Pod, state: None) -> list[Veto | Handover | Refusal]:
        verdicts: list[Veto | Handover | Refusal] = []
        try:
            verdicts += self._judge_allocated(pod)
            if demand := self._demand(pod):
                verdicts.append(Veto("cannot allocate all claims", self._short_of(demand)))
            verdicts.append(Handover("only that may allocate devices", Prospect.FITS, pinned=True))
        except BeyondJudgingError as error:
            verdicts.append(Handover(f"Berth does not judge {error}"))
        except _UnmetError as error:
            verdicts.append(Refusal(str(error)))
        return verdicts

    def reserve(self, cycle: Cycle) -> None:
        pod = cycle.template.pod
        if not pod.spec.resource_claims:
            return
        try:
            demand = self._demand(pod)
            matches = {selectors: self._matching(selectors) for selectors in demand}
        except BeyondJudgingError:
            return
        available = np.flatnonzero(self._dra.free() & (self._rows() == cycle.row)).tolist()
        taken: list[int] = []
        # The choosiest first. It is only an estimate of what the scheduler will pick.
        for selectors in sorted(demand, key=lambda s: matches[s][available].sum()):
            fitting = [i for i in available if matches[selectors][i] and i not in taken]
            taken += fitting[: demand[selectors]]
        self._dra.assume(cycle, (self._devices[i].id for i in taken))

    def unreserve(self, cycle: Cycle) -> None:
        self._dra.forget(cycle)

    def _judge_allocated(self, pod: Pod) -> Iterator[Veto | Refusal]:
        """The claims that the pod names, and may share with others."""
        for name in filter(
            None, (entry.get("resourceClaimName") for entry in pod.spec.resource_claims)
        ):
            claim = self._dra.claim(pod.metadata.namespace, name)
            if not claim or claim.metadata.deletion_timestamp:
                raise _UnmetError(f'resourceclaim "{name}" not found')
            if len(claim.status.get("reservedFor", ())) >= _MAX_USERS_OF_CLAIM:
                yield Refusal(f'resourceclaim "{name}" has as many users as it may have')
            if selector := claim.status.get("allocation", {}).get("nodeSelector"):
                rows = ~select_nodes(self.snapshot, node_selector(selector))
                yield Veto("resourceclaim not available on the node", rows)

    def _demand(self, pod: Pod) -> _Demand:
        namespace = pod.metadata.namespace
        demand: _Demand = Counter()
        for entry in pod.spec.resource_claims:
            if name := entry.get("resourceClaimTemplateName"):
                template = self._dra.claim_template(namespace, name)
                if not (spec := template.spec if template else entry.get(BROUGHT_TEMPLATE)):
                    raise _UnmetError(f'resourceclaimtemplate "{name}" not found')
                demand += self._demand_of(spec["spec"].get("devices", {}))
            else:
                claim = self._dra.claim(namespace, entry.get("resourceClaimName", ""))
                if not (claim and "allocation" in claim.status):
                    raise BeyondJudgingError("shared claims that are not yet allocated")
        if len(demand) > _MAX_KINDS_OF_DEVICE:
            raise BeyondJudgingError(f"claims for more than {_MAX_KINDS_OF_DEVICE} kinds of device")
        return demand

    def _demand_of(self, claim: Json) -> _Demand:
        if claim.get("constraints"):
            raise BeyondJudgingError("constraints between devices")
        demand: _Demand = Counter()
        for request in claim.get("requests") or ():
            exact = request.get("exactly", {})
            if exact.get("allocationMode") != "ExactCount" or exact.keys() - _PLAIN_REQUEST_FIELDS:
                raise BeyondJudgingError(f"the kind of device request that {request['name']!r} is")
            if not (device_class := self._dra.device_class(exact["deviceClassName"])):
                raise _UnmetError(f'deviceclass "{exact["deviceClassName"]}" not found')
            selectors = (*device_class.spec.get("selectors", ()), *exact.get("selectors", ()))
            demand[tuple(selector["cel"]["expression"] for selector in selectors)] += exact["count"]
        if demand.total() > _MAX_DEVICES_PER_CLAIM:
            raise _UnmetError(f"a claim may have at most {_MAX_DEVICES_PER_CLAIM} devices")
        return demand

    def _short_of(self, demand: _Demand) -> Mask:
        """By Hall's theorem, requests can all be met unless some of them together find too few."""
        size = len(self.snapshot.present)
        usable = {selectors: self._matching(selectors) & self._dra.free() for selectors in demand}
        rows, short = self._rows(), np.zeros(size, bool)
        for number in range(1, len(demand) + 1):
            for some in combinations(demand, number):
                devices = np.logical_or.reduce([usable[selectors] for selectors in some])
                found = np.bincount(rows[devices], minlength=size + 1)[:size]
                short |= found < sum(demand[selectors] for selectors in some)
        return short

    def _matching(self, selectors: _Selectors) -> Mask:
        devices = self._current_devices()
        if selectors not in self._matches:
            tests = list(map(device_selector, selectors))
            matches = [all(test.matches(d.id[0], d.spec) for test in tests) for d in devices]
            for device, match in zip(devices, matches, strict=True):
                if match and not device.plain:
                    raise BeyondJudgingError(f"the devices of pool {device.id[1]}")
            self._matches[selectors] = np.array(matches, bool)
        return self._matches[selectors]

    def _rows(self) -> Any:
        """Per device, its node's row. One past the last row if there is no such node."""
        nodes, devices = self.snapshot, self._current_devices()

        def compute() -> Any:
            rows = (nodes.row_of(device.node) for device in devices)
            return np.array([len(nodes.present) if row is None else row for row in rows], np.intp)

        return nodes.memo((self, self._devices_version), compute)

    def _current_devices(self) -> Sequence[Device]:
        if self._devices is not (devices := self._dra.devices()):
            self._devices = devices
            self._devices_version += 1
            self._matches.clear()
        return devices
