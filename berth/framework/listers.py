"""The read-only views that plugins have of nodes and of targets.

Each node or target has a row, and arrays have one element per row. A row may be empty; `present`
says which are not. Arrays and rows are valid within one call, and must not be changed.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.framework.verdicts import Mask
from berth.kube.footprint import Footprint
from berth.kube.objects import Affinity, Node, Pod, Taint

T = TypeVar("T")
Column = NDArray[np.int64]


class Occupant(NamedTuple):
    """A pod on a node, or one that a node is reserved for."""

    namespace: str
    labels: Mapping[str, str]
    affinity: Affinity
    footprint: Footprint

    @classmethod
    def of(cls, pod: Pod, footprint: Footprint) -> "Occupant":
        return cls(pod.metadata.namespace, pod.metadata.labels, pod.spec.affinity, footprint)


class NodeLister(Protocol):
    @property
    def present(self) -> Mask: ...

    def node(self, row: int) -> Node | None: ...

    def row_of(self, name: str) -> int | None: ...

    def mask(self, rows: Iterable[int]) -> Mask: ...

    def allocatable(self, resource: str) -> Column: ...

    def free(self, resource: str) -> Column:
        """Allocatable less all occupants' requests."""

    def free_for_scoring(self, resource: str) -> Column:
        """As `free`, for CPU or memory, with a small amount assumed for missing requests."""

    def rows_by_label(self, key: str) -> Mapping[str, Set[int]]:
        """The rows that have each value of the label."""

    def rows_by_taint(self) -> Mapping[Taint, Set[int]]: ...

    def cordoned(self) -> Set[int]: ...

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Shares a result that depends on nodes alone, until a node changes."""

    def add_indexer(self, indexer: Callable[[Occupant, int, int], None]) -> None:
        """From now on, calls `indexer(occupant, row, +1 or -1)` as occupants come and go."""


class TargetInfo(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def cordoned(self) -> bool: ...


class TargetLister(Protocol):
    @property
    def targets(self) -> Sequence[TargetInfo]: ...
