"""The cluster's nodes and what occupies them, as arrays with one row per node."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.framework.catalog import Catalog
from berth.framework.listers import Change, Column, Domains, Indexer, Occupant, PodSelector
from berth.framework.verdicts import Mask
from berth.kube.objects import Node, NodeStatus, Pod, Taint
from berth.kube.quantity import HUGE, amounts
from candidate.core.nodes.pod_counts import PodCounts

log = logging.getLogger(__name__)

T = TypeVar("T")
_MEMO_SIZE = 1024
_MISSING: Any = object()


class Charge(NamedTuple):
    occupant: Occupant
    row: int


class Snapshot:
    """A NodeLister. A row lasts as long as its node or any of its occupants does."""

    def __init__(self) -> None:
        self.on_change: Callable[[Change], None] = lambda _: None
        self.objects = Catalog(lambda kind: self.on_change(kind))
        self.present: Mask = np.zeros(0, bool)
        self._rows: dict[str, int] = {}
        self._names: list[str] = []
        self._nodes: list[Node | None] = []
        self._occupants: list[list[Occupant]] = []
        self._vacant: list[int] = []
        self._node_names: dict[str, str] = {}
        self._pods: dict[str, Charge] = {}
        self._allocatable: dict[str, Column] = {}
        self._free: dict[str, Column] = {}
        self._free_for_scoring: dict[str, Column] = {}
        self._zeros: Column = np.zeros(0, np.int64)
        self._labels: dict[str, dict[str, set[int]]] = {}
        self._taints: dict[Taint, set[int]] = {}
        self._cordoned: set[int] = set()
        self._memo: dict[Hashable, Any] = {}
        self._images: dict[str, dict[int, int]] = {}
        self._pod_counts = PodCounts()
        self._indexers: list[Indexer] = [self._pod_counts.index]

    def node(self, row: int) -> Node | None:
        return self._nodes[row]

    def name_of(self, row: int) -> str:
        return self._names[row]

    def row_of(self, name: str) -> int | None:
        return self._rows.get(name)

    def mask(self, rows: Iterable[int]) -> Mask:
        mask = np.zeros(len(self.present), bool)
        mask[np.fromiter(rows, np.intp)] = True
        return mask

    def occupants(self, row: int) -> Sequence[Occupant]:
        return self._occupants[row]

    def count_pods(self, selector: PodSelector) -> NDArray[np.int32]:
        return self._pod_counts.of(selector).array(len(self.present))

    def domains(self, key: str) -> Domains:
        def compute() -> Domains:
            groups = self.rows_by_label(key).values()
            codes = [0] * len(self.present)
            for code, rows in enumerate(groups, 1):
                for row in rows:
                    codes[row] = code
            array = np.array(codes, np.intp)
            labelled = array > 0
            return Domains(array, labelled, len(groups), bool(labelled.sum() == len(groups)))

        return self.memo(("domains", key), compute)

    def rows_by_image(self, name: str) -> Mapping[int, int]:
        return self._images.get(name, {})

    def allocatable(self, resource: str) -> Column:
        return self._allocatable.get(resource, self._zeros)

    def free(self, resource: str) -> Column:
        return self._free.get(resource, self._zeros)

    def free_for_scoring(self, resource: str) -> Column:
        return self._free_for_scoring.get(resource, self.free(resource))

    def rows_by_label(self, key: str) -> Mapping[str, Set[int]]:
        return self._labels.get(key, {})

    def rows_by_taint(self) -> Mapping[Taint, Set[int]]:
        return self._taints

    def cordoned(self) -> Set[int]:
        return self._cordoned

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        result: T = self._memo.get(key, _MISSING)
        if result is _MISSING:
            result = self._memo[key] = compute()
            if len(self._memo) > _MEMO_SIZE:
                del self._memo[next(iter(self._memo))]
        return result

    def add_indexer(self, indexer: Indexer) -> None:
        self._indexers.append(indexer)

    def totals(self) -> tuple[dict[str, float], dict[str, float]]:
        """Allocatable and free, over all nodes."""
        allocatable = {r: total for r in self._allocatable if (total := self.total_allocatable(r))}
        return allocatable, {r: float(self._free[r].clip(0).sum(dtype=float)) for r in allocatable}

    def total_allocatable(self, resource: str) -> float:
        column = self.allocatable(resource)
        return self.memo(("total", resource), lambda: float(column.sum(dtype=float)))

    def room_for(self, occupant: Occupant, rows: Mask) -> int:
        """How many such pods the rows' resources would hold."""
        requests = occupant.footprint.requests.items()
        copies = np.min([self.free(resource)[rows] // n for resource, n in requests], axis=0)
        return int(copies.clip(0, 2**16).sum())

    def set_node(self, node: Node) -> None:
        node = Node(
            node.metadata, node.spec, NodeStatus(node.status.allocatable, node.status.images)
        )
        self._node_names[node.metadata.uid] = node.metadata.name
        row = self._row(node.metadata.name)
        old = self._nodes[row]
        # Most updates are heartbeats.
        if not old or _essence(old) != _essence(node):
            self._replace_node(row, node)
            self.on_change(Change.NODE)

    def remove_node(self, uid: str) -> None:
        row = self._rows[self._node_names.pop(uid)]
        self._replace_node(row, None)
        self._vacate_if_unused(row)
        self.on_change(Change.NODE)

    def set_pod(self, pod: Pod, assumed: Charge | None = None) -> None:
        """`assumed` stood in for the pod until now, and is given up."""
        old = self._pods.pop(pod.metadata.uid, assumed)
        # A pod that has preempted others has first claim on their room.
        node = pod.spec.node_name or pod.status.nominated_node_name
        if node and not pod.status.finished:
            new = Charge(Occupant.of(pod), self._row(node))
            self._pods[pod.metadata.uid] = old if old and old == new else self.charge(*new)
            if old == new:
                return
        if old:
            self.discharge(old)

    def remove_pod(self, uid: str) -> None:
        if charge := self._pods.pop(uid, None):
            self.discharge(charge)

    def charge(self, occupant: Occupant, row: int) -> Charge:
        self._count(occupant, row, 1)
        self.on_change(Change.POD_ADDED)
        return Charge(occupant, row)

    def discharge(self, charge: Charge) -> None:
        self._count(*charge, -1)
        self._vacate_if_unused(charge.row)
        self.on_change(Change.POD_REMOVED)

    def without(self, row: int, picked: Callable[[Occupant], bool]) -> AbstractContextManager[None]:
        return self._lifting([Charge(each, row) for each in self._occupants[row] if picked(each)])

    def without_pods(self, uids: Iterable[str]) -> AbstractContextManager[None]:
        return self._lifting([self._pods[uid] for uid in uids if uid in self._pods])

    @contextmanager
    def _lifting(self, lifted: list[Charge]) -> Iterator[None]:
        for charge in lifted:
            self._count(*charge, -1)
        try:
            yield
        finally:
            for charge in lifted:
                self._count(*charge, 1)

    @contextmanager
    def unannounced(self) -> Iterator[None]:
        """For changes that are undone, and must wake nobody."""
        announce, self.on_change = self.on_change, lambda _: None
        try:
            yield
        finally:
            self.on_change = announce

    def _count(self, occupant: Occupant, row: int, sign: int) -> None:
        if sign > 0:
            self._occupants[row].append(occupant)
        else:
            self._occupants[row].remove(occupant)
        for resource, n in occupant.footprint.requests.items():
            self._column(self._free, resource)[row] -= sign * n
        for resource, n in occupant.footprint.scored.items():
            self._column(self._free_for_scoring, resource)[row] -= sign * n
        for indexer in self._indexers:
            try:
                indexer(occupant, row, sign)
            except Exception:
                log.exception("a plugin's indexer failed")

    def _replace_node(self, row: int, node: Node | None) -> None:
        if old := self._nodes[row]:
            self._add_allocatable(row, old, -1)
            for key, value in old.metadata.labels.items():
                _unindex(self._labels[key], value, row)
                if not self._labels[key]:
                    del self._labels[key]
            for taint in old.spec.taints:
                _unindex(self._taints, taint, row)
            for name in _image_sizes(old):
                del self._images[name][row]
                if not self._images[name]:
                    del self._images[name]
            self._cordoned.discard(row)
        if node:
            self._add_allocatable(row, node, 1)
            for key, value in node.metadata.labels.items():
                self._labels.setdefault(key, {}).setdefault(value, set()).add(row)
            for taint in node.spec.taints:
                self._taints.setdefault(taint, set()).add(row)
            for name, size in _image_sizes(node).items():
                self._images.setdefault(name, {})[row] = size
            if node.spec.unschedulable:
                self._cordoned.add(row)
        self._nodes[row] = node
        self.present[row] = node is not None
        self._memo.clear()

    def _add_allocatable(self, row: int, node: Node, sign: int) -> None:
        for resource, n in amounts(node.status.allocatable).items():
            # Less than the largest request, so that an absurd request never fits.
            change = sign * min(n, HUGE - 1)
            self._column(self._allocatable, resource)[row] += change
            self._column(self._free, resource)[row] += change
            if resource in ("cpu", "memory"):
                self._column(self._free_for_scoring, resource)[row] += change

    def _column(self, table: dict[str, Column], resource: str) -> Column:
        if resource not in table:
            table[resource] = self._zeros.copy()
        return table[resource]

    def _row(self, name: str) -> int:
        if name not in self._rows:
            if not self._vacant:
                self._grow()
            self._rows[name] = row = self._vacant.pop()
            self._names[row] = name
        return self._rows[name]

    def _vacate_if_unused(self, row: int) -> None:
        if not self._occupants[row] and not self._nodes[row]:
            del self._rows[self._names[row]]
            self._vacant.append(row)

    def _grow(self) -> None:
        # In small steps, since every decision pays for the empty rows too.
        size = len(self.present)
        more = size // 8 + 8
        self.present = np.pad(self.present, (0, more))
        self._zeros = np.pad(self._zeros, (0, more))
        for table in (self._allocatable, self._free, self._free_for_scoring):
            table.update({resource: np.pad(old, (0, more)) for resource, old in table.items()})
        self._names += [""] * more
        self._nodes += [None] * more
        self._occupants += [[] for _ in range(more)]
        self._vacant += reversed(range(size, size + more))
        self._memo.clear()


def _image_sizes(node: Node) -> dict[str, int]:
    return {name: image.size_bytes for image in node.status.images for name in image.names or ()}


def _essence(node: Node) -> object:
    return node.metadata.labels, node.metadata.annotations, node.spec, node.status


def _unindex(index: dict[T, set[int]], key: T, row: int) -> None:
    index[key].discard(row)
    if not index[key]:
        del index[key]
