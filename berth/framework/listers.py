"""The read-only views that plugins have of nodes and of targets.

Each node or target has a row, and arrays have one element per row. A row may be empty; `present`
says which are not. Arrays and rows are valid within one call, and must not be changed.
"""

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.api.names import SOURCE_UID
from berth.api.policy import Policy
from berth.framework.verdicts import Mask
from berth.kube.footprint import Footprint, footprint
from berth.kube.objects import Affinity, Json, Node, Object, Pod, Requirement, Taint

T = TypeVar("T")
Column = NDArray[np.int64]

# Volumes that any node can mount, and that count against no limit.
_PLAIN_VOLUMES = frozenset(
    [
        "name",
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "hostPath",
        "image",
        "nfs",
        "projected",
        "secret",
    ]
)


class Change(enum.StrEnum):
    """What can happen in a cluster. An object's kind has its API path as its value."""

    NODE = "node"
    POD_ADDED = "pod added"
    POD_REMOVED = "pod removed"
    HANDOVER_ENDED = "handover ended"
    NAMESPACE = "/api/v1/namespaces"
    SERVICE = "/api/v1/services"
    VOLUME_CLAIM = "/api/v1/persistentvolumeclaims"
    VOLUME = "/api/v1/persistentvolumes"
    STORAGE_CLASS = "/apis/storage.k8s.io/v1/storageclasses"
    CSI_NODE = "/apis/storage.k8s.io/v1/csinodes"
    VOLUME_ATTACHMENT = "/apis/storage.k8s.io/v1/volumeattachments"
    DEVICE_CLASS = "/apis/resource.k8s.io/v1/deviceclasses"
    RESOURCE_SLICE = "/apis/resource.k8s.io/v1/resourceslices"
    RESOURCE_CLAIM = "/apis/resource.k8s.io/v1/resourceclaims"
    CLAIM_TEMPLATE = "/apis/resource.k8s.io/v1/resourceclaimtemplates"


OBJECT_KINDS = tuple(change for change in Change if change.value.startswith("/"))


class Occupant(NamedTuple):
    """A pod on a node, or one that a node is reserved for."""

    namespace: str
    # Less berth.dev/source-uid, which would make every delegate unlike all others.
    labels: Mapping[str, str]
    affinity: Affinity
    footprint: Footprint
    priority: int
    deleting: bool
    # Those that are not plain. An ephemeral one stands here as its claim.
    volumes: tuple[Json, ...]
    # It may never come: most reservations lose. It takes room, but no pod may rely on it.
    tentative: bool = False

    @classmethod
    def of(cls, pod: Pod) -> "Occupant":
        meta, spec = pod.metadata, pod.spec
        volumes = [
            {"persistentVolumeClaim": {"claimName": f"{meta.name}-{volume['name']}"}}
            if "ephemeral" in volume
            else volume
            for volume in spec.volumes
            if special_kind(volume)
        ]
        labels = meta.labels.copy()
        labels.pop(SOURCE_UID, None)
        return cls(
            meta.namespace,
            labels,
            spec.affinity,
            footprint(pod),
            spec.priority,
            meta.deletion_timestamp is not None,
            tuple(volumes),
            not spec.node_name,
        )


def special_kind(volume: Json) -> str | None:
    """The volume's kind, unless it is plain."""
    for kind in volume:
        if kind not in _PLAIN_VOLUMES:
            return kind
    return None


class PodSelector(NamedTuple):
    # None means all.
    namespaces: frozenset[str] | None
    labels: tuple[Requirement, ...]
    with_deleting: bool = True
    with_tentative: bool = True


class Domains(NamedTuple):
    """The nodes grouped by one label."""

    # Per row: a number for the label's value, from 1. Rows without the label have 0.
    codes: NDArray[np.intp]
    labelled: Mask
    values: int
    # No two nodes share a value.
    per_node: bool

    def totals(self, per_row: NDArray[np.number]) -> NDArray[np.number]:
        """For each row, the sum over its domain. 0 for rows without the label."""
        if self.per_node:
            return per_row * self.labelled
        sums = np.bincount(self.codes, per_row, self.values + 1)
        sums[0] = 0
        return sums[self.codes]


Indexer = Callable[[Occupant, int, int], None]
Listener = Callable[[Object | None, Object | None], None]


class ObjectLister(Protocol):
    def get(self, kind: Change, name: str, namespace: str = "") -> Object | None: ...

    def all(self, kind: Change, namespace: str = "") -> Iterable[Object]: ...

    def add_listener(self, kind: Change, listener: Listener) -> None:
        """From now on, calls `listener(old, new)` after each change."""


class NodeLister(Protocol):
    @property
    def present(self) -> Mask: ...

    @property
    def objects(self) -> ObjectLister: ...

    def node(self, row: int) -> Node | None: ...

    def name_of(self, row: int) -> str: ...

    def row_of(self, name: str) -> int | None: ...

    def mask(self, rows: Iterable[int]) -> Mask: ...

    def occupants(self, row: int) -> Sequence[Occupant]: ...

    def allocatable(self, resource: str) -> Column: ...

    def free(self, resource: str) -> Column:
        """Allocatable less all occupants' requests."""

    def free_for_scoring(self, resource: str) -> Column:
        """As `free`, with a small amount assumed for missing CPU and memory requests."""

    def count_pods(self, selector: PodSelector) -> NDArray[np.int32]:
        """Per row, the occupants that match. Kept up to date after the first call."""

    def rows_by_label(self, key: str) -> Mapping[str, Set[int]]:
        """The rows that have each value of the label."""

    def domains(self, key: str) -> Domains: ...

    def rows_by_taint(self) -> Mapping[Taint, Set[int]]: ...

    def rows_by_image(self, name: str) -> Mapping[int, int]:
        """The size that each row reports for the image."""

    def cordoned(self) -> Set[int]: ...

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Shares a result that depends on nodes alone, until a node changes."""

    def add_indexer(self, indexer: Indexer) -> None:
        """From now on, calls `indexer(occupant, row, +1 or -1)` as occupants come and go."""


class TargetInfo(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def cordoned(self) -> bool: ...

    @property
    def namespace(self) -> str:
        """Empty for a ClusterTarget."""

    @property
    def key(self) -> str:
        """NAME, or NAMESPACE/NAME."""

    @property
    def problem(self) -> str:
        """Why it takes no new pods, if it does not."""

    @property
    def node(self) -> Node:
        """Its virtual node's name, labels and taints."""

    @property
    def taints(self) -> Sequence[Taint]:
        """Those of its own spec."""

    @property
    def out_of_service(self) -> bool:
        """Cordoned, invalid or lost, and not just connecting."""

    @property
    def given_up_at(self) -> float:
        """By the wall clock, when its outage passes failoverAfter. Infinite if it has none."""

    @property
    def measured(self) -> bool:
        """Whether it has reported its capacity to this process."""

    def property_value(self, name: str) -> float | None:
        """One that it reports, with CPU in cores, or one of its spec.properties."""


class TargetLister(Protocol):
    @property
    def targets(self) -> Sequence[TargetInfo]: ...

    def policy(self, namespace: str, name: str) -> Policy:
        """One that does not exist has that as its problem."""

    def count_pods(
        self, namespace: str, labels: tuple[Requirement, ...], *, with_offered: bool = False
    ) -> Mapping[str, int]:
        """By target key, the matching pods that are there or on their way, and have not ended."""
