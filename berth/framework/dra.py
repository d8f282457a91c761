"""The DRA manager: claims, slices and classes, and the devices that are assumed to be taken."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from berth.framework.catalog import Catalog
from berth.framework.indexes import tally
from berth.framework.listers import Change, ObjectLister
from berth.framework.verdicts import Mask
from berth.kube.objects import Json, Object

# In an entry of a pod's `resource_claims`: the spec of a template that would follow the pod here.
BROUGHT_TEMPLATE = "broughtTemplate"

# Driver, pool and name.
DeviceId = tuple[str, str, str]

_PLAIN_DEVICE_FIELDS = {"name", "attributes", "capacity"}


class Device(NamedTuple):
    id: DeviceId
    # Empty if it is not local to one node.
    node: str
    # Its entry in the ResourceSlice.
    spec: Json
    # Local, in a complete pool, and with no taints, counters, sharing or the like.
    plain: bool


class DraManager(Protocol):
    def device_class(self, name: str) -> Object | None: ...

    def claim(self, namespace: str, name: str) -> Object | None: ...

    def claim_template(self, namespace: str, name: str) -> Object | None: ...

    def devices(self) -> Sequence[Device]:
        """Those of each pool's newest generation. The same object until a slice changes."""

    def free(self) -> Mask:
        """Per device: neither allocated nor assumed."""

    def assume(self, holder: Hashable, devices: Iterable[DeviceId]) -> None: ...

    def forget(self, holder: Hashable) -> None: ...


class LiveDra:
    """Follows a cluster's objects."""

    def __init__(self, objects: ObjectLister) -> None:
        self._objects = objects
        self._devices: list[Device] | None = None
        self._positions: dict[DeviceId, int] = {}
        self._free: Mask = np.zeros(0, bool)
        self._users: dict[DeviceId, int] = {}
        self._assumed: dict[Hashable, list[DeviceId]] = {}
        objects.add_listener(Change.RESOURCE_SLICE, self._slice_changed)
        objects.add_listener(Change.RESOURCE_CLAIM, self._claim_changed)

    def device_class(self, name: str) -> Object | None:
        return self._objects.get(Change.DEVICE_CLASS, name)

    def claim(self, namespace: str, name: str) -> Object | None:
        return self._objects.get(Change.RESOURCE_CLAIM, name, namespace)

    def claim_template(self, namespace: str, name: str) -> Object | None:
        return self._objects.get(Change.CLAIM_TEMPLATE, name, namespace)

    def devices(self) -> Sequence[Device]:
        if self._devices is None:
            self._devices = _published(self._objects.all(Change.RESOURCE_SLICE))
            self._positions = {device.id: i for i, device in enumerate(self._devices)}
            self._free = np.array([d.id not in self._users for d in self._devices], bool)
        return self._devices

    def free(self) -> Mask:
        self.devices()
        return self._free

    def assume(self, holder: Hashable, devices: Iterable[DeviceId]) -> None:
        self._assumed[holder] = list(devices)
        self._use(self._assumed[holder], 1)

    def forget(self, holder: Hashable) -> None:
        released = self._assumed.pop(holder, ())
        self._use(released, -1)
        for device in released:
            if device not in self._users:
                self._pass_on(device)

    def _pass_on(self, free: DeviceId) -> None:
        """The scheduler may have given one holder's device to another, and left it this one."""
        for devices in self._assumed.values():
            for index, device in enumerate(devices):
                if self._users[device] > 1 and device[:2] == free[:2]:
                    devices[index] = free
                    self._use([device], -1)
                    return self._use([free], 1)

    def _slice_changed(self, old: Object | None, new: Object | None) -> None:
        self._devices = None

    def _claim_changed(self, old: Object | None, new: Object | None) -> None:
        for claim, sign in ((old, -1), (new, 1)):
            allocation = claim.status.get("allocation", {}) if claim else {}
            results = allocation.get("devices", {}).get("results", ())
            taken = (r for r in results if not r.get("adminAccess"))
            self._use(((r["driver"], r["pool"], r["device"]) for r in taken), sign)

    def _use(self, devices: Iterable[DeviceId], sign: int) -> None:
        for device in devices:
            tally(self._users, device, sign)
            if device in self._positions:
                self._free[self._positions[device]] = device not in self._users


class SimulatedDra(LiveDra):
    """Holds objects of its own, and stands in for the scheduler that would allocate them."""

    _KINDS = (
        ("DeviceClass", Change.DEVICE_CLASS),
        ("ResourceSlice", Change.RESOURCE_SLICE),
        ("ResourceClaim", Change.RESOURCE_CLAIM),
        ("ResourceClaimTemplate", Change.CLAIM_TEMPLATE),
    )

    def __init__(self, manifests: Iterable[Json]) -> None:
        self._catalog = Catalog()
        super().__init__(self._catalog)
        for manifest in manifests:
            self.put(manifest)

    def put(self, manifest: Json) -> None:
        self._catalog.put(dict(self._KINDS)[manifest["kind"]], msgspec.convert(manifest, Object))

    def remove(self, kind: str, uid: str) -> None:
        self._catalog.remove(dict(self._KINDS)[kind], uid)

    def release(self, namespace: str, claim: str) -> None:
        """Undoes `allocate`."""
        self.remove("ResourceClaim", f"{namespace}/{claim}")

    def allocate(self, holder: Hashable, namespace: str, claim: str) -> list[DeviceId]:
        """Turns what the holder has assumed into an allocated claim of this name."""
        devices = self._assumed.get(holder, [])
        results = [dict(zip(("driver", "pool", "device"), d, strict=True)) for d in devices]
        metadata = {"namespace": namespace, "name": claim, "uid": f"{namespace}/{claim}"}
        status = {"allocation": {"devices": {"results": results}}}
        self.put({"kind": "ResourceClaim", "metadata": metadata, "status": status})
        self.forget(holder)
        return devices


def _published(slices: Iterable[Object]) -> list[Device]:
    pools: dict[tuple[str, str], list[Json]] = {}
    for spec in (each.spec for each in slices):
        pools.setdefault((spec["driver"], spec["pool"]["name"]), []).append(spec)
    devices = []
    for (driver, pool), specs in pools.items():
        newest = max(spec["pool"]["generation"] for spec in specs)
        specs = [spec for spec in specs if spec["pool"]["generation"] == newest]
        names = [device["name"] for spec in specs for device in spec.get("devices") or ()]
        complete = len(specs) == specs[0]["pool"]["resourceSliceCount"]
        sound = complete and len(set(names)) == len(names)
        for spec in specs:
            node = spec.get("nodeName", "")
            for device in spec.get("devices") or ():
                plain = sound and bool(node) and device.keys() <= _PLAIN_DEVICE_FIELDS
                devices.append(Device((driver, pool, device["name"]), node, device, plain))
    return devices
