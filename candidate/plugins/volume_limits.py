"""How many volumes each CSI driver can attach to a node."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from berth.framework.indexes import RowCounts, tally_in
from berth.framework.listers import Change, NodeLister, Occupant
from berth.framework.plugin import Handle
from berth.framework.verdicts import Scores, Veto
from berth.kube.objects import Json, Object, Pod
from candidate.plugins.volumes import (
    MIGRATED_DRIVERS,
    STORAGE_CHANGES,
    ClaimPlugin,
    Claims,
    claim_names,
    class_of,
    volume_of,
)

# A driver, and what tells its volumes apart.
_Volume = tuple[str, str]


class NodeVolumeLimits(ClaimPlugin):
    """Counts per node are redone only for nodes whose pods, claims or attachments changed."""

    name = "NodeVolumeLimits"
    wakes_on = STORAGE_CHANGES | {Change.POD_REMOVED, Change.CSI_NODE, Change.VOLUME_ATTACHMENT}

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        nodes = self.snapshot
        self._objects = nodes.objects
        # All by node name, since a CSINode or an attachment may come before its node.
        self._stale: set[str] = set()
        self._nodes_of_claim: dict[tuple[str, str], dict[str, int]] = {}
        self._attachments: dict[str, dict[tuple[str, str], int]] = {}
        self._limits: dict[str, dict[str, int]] = {}
        self._limits_version = 0
        # As last counted: each node's row, its pods' volumes and its attachments.
        self._counted: dict[str, tuple[int, set[_Volume], set[_Volume]]] = {}
        self._used: dict[str, RowCounts] = {}
        self._rows_of_volume: dict[_Volume, dict[int, int]] = {}
        nodes.add_indexer(self._index)
        for kind in self.wakes_on - {Change.POD_REMOVED}:
            nodes.objects.add_listener(kind, partial(self._object_changed, kind))

    def filter(self, pod: Pod, state: Claims) -> Iterator[Veto]:
        nodes = self.snapshot
        wanted = set(self._of_claims(self.claims(pod, state)))
        if not (drivers := {driver for driver, _ in wanted if self._limits.get(driver)}):
            return
        self._recount()
        for driver in sorted(drivers):
            volumes = [volume for volume in wanted if volume[0] == driver]
            new = np.full(len(nodes.present), len(volumes))
            for volume in volumes:
                new[list(self._rows_of_volume.get(volume, ()))] -= 1
            used = self._used.setdefault(driver, RowCounts()).array(len(new))
            yield Veto(
                "node(s) exceed max volume count",
                (new > 0) & (used + new > self._limit(driver)),
                True,
            )

    def _limit(self, driver: str) -> Scores:
        nodes = self.snapshot

        def compute() -> Scores:
            limits = np.full(len(nodes.present), np.inf)
            for name, limit in self._limits[driver].items():
                if (row := nodes.row_of(name)) is not None:
                    limits[row] = limit
            return limits

        return nodes.memo((self, driver, self._limits_version), compute)

    def _recount(self) -> None:
        nodes = self.snapshot
        # Rows change hands only as nodes come and go, which also clears the memo.
        nodes.memo((self, "rows"), self._find_moved)
        for name in self._stale:
            if name in self._counted:
                self._apply(*self._counted.pop(name), -1)
            if (row := nodes.row_of(name)) is not None:
                mounted, attached = set(self._mounted(row)), set(self._attached(name))
                if mounted or attached:
                    self._counted[name] = (row, mounted, attached)
                    self._apply(row, mounted, attached, 1)
        self._stale.clear()

    def _find_moved(self) -> None:
        for name in self._counted.keys() | self._attachments.keys():
            if self._counted.get(name, (None,))[0] != self.snapshot.row_of(name):
                self._stale.add(name)

    def _apply(self, row: int, mounted: set[_Volume], attached: set[_Volume], sign: int) -> None:
        for driver, count in Counter(driver for driver, _ in mounted | attached).items():
            self._used.setdefault(driver, RowCounts()).add(row, sign * count)
        # To kube-scheduler a volume that is only attached takes a slot, and its use another.
        for volume in mounted:
            tally_in(self._rows_of_volume, volume, row, sign)

    def _mounted(self, row: int) -> Iterator[_Volume]:
        for occupant in self.snapshot.occupants(row):
            names = claim_names(occupant.volumes)
            claims = (self._objects.get(Change.VOLUME_CLAIM, n, occupant.namespace) for n in names)
            yield from self._of_claims(filter(None, claims))
            for inline in occupant.volumes:
                yield from _of_source(inline)

    def _attached(self, name: str) -> Iterator[_Volume]:
        for attacher, volume_name in self._attachments.get(name, ()):
            if (volume := self._objects.get(Change.VOLUME, volume_name)) and "csi" in volume.spec:
                yield attacher, volume.spec["csi"]["volumeHandle"]

    def _of_claims(self, claims: Iterable[Object]) -> Iterator[_Volume]:
        for claim in claims:
            if volume := volume_of(self._objects, claim):
                yield from _of_source(volume.spec)
            elif storage_class := class_of(self._objects, claim):
                yield storage_class.provisioner, f"{claim.metadata.namespace}/{claim.metadata.name}"

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        if occupant.volumes:
            node = self.snapshot.name_of(row)
            self._stale.add(node)
            for name in claim_names(occupant.volumes):
                tally_in(self._nodes_of_claim, (occupant.namespace, name), node, sign)

    def _object_changed(self, kind: Change, old: Object | None, new: Object | None) -> None:
        for each, sign in ((old, -1), (new, 1)):
            if not each:
                continue
            meta, spec = each.metadata, each.spec
            if kind is Change.CSI_NODE:
                self._limits_version += 1
                for driver in spec.get("drivers") or ():
                    limits = self._limits.setdefault(driver["name"], {})
                    limits.pop(meta.name, None)
                    if sign > 0 and "count" in driver.get("allocatable", {}):
                        limits[meta.name] = driver["allocatable"]["count"]
            elif kind is Change.VOLUME_ATTACHMENT:
                attached = (spec["attacher"], spec["source"].get("persistentVolumeName", ""))
                tally_in(self._attachments, spec["nodeName"], attached, sign)
                self._stale.add(spec["nodeName"])
            elif kind is Change.STORAGE_CLASS:
                self._stale.update(*self._nodes_of_claim.values())
            else:
                owner = spec.get("claimRef", {"namespace": meta.namespace, "name": meta.name})
                claim = (owner.get("namespace", ""), owner.get("name", ""))
                self._stale.update(self._nodes_of_claim.get(claim, ()))


def _of_source(source: Json) -> Iterator[_Volume]:
    if "volumeHandle" in source.get("csi", ()):
        yield source["csi"]["driver"], source["csi"]["volumeHandle"]
    for kind in MIGRATED_DRIVERS.keys() & source.keys():
        yield MIGRATED_DRIVERS[kind], str(source[kind])
