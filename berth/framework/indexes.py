"""Building blocks for indexers, so that no decision has to scan all pods."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.kube.matching import satisfies_all
from berth.kube.objects import Requirement

G = TypeVar("G", bound=Hashable)
K = TypeVar("K", bound=Hashable)


class RowCounts:
    """A number per row, for a snapshot that may grow."""

    __slots__ = ("_values", "total")

    def __init__(self, dtype: type[np.integer] = np.int32) -> None:
        self._values: NDArray[Any] = np.zeros(0, dtype)
        self.total = 0

    def add(self, row: int, amount: int) -> None:
        if row >= len(self._values):
            self._values = np.pad(self._values, (0, 2 * row + 1 - len(self._values)))
        self._values[row] += amount
        self.total += amount

    def array(self, size: int) -> NDArray[Any]:
        if len(self._values) < size:
            self._values = np.pad(self._values, (0, size - len(self._values)))
        return self._values[:size]


class SelectorIndex(Generic[K]):
    """Finds, among many label selectors, those that match one set of labels."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str] | None, dict[K, tuple[Requirement, ...]]] = {}

    def add(self, key: K, selector: tuple[Requirement, ...]) -> None:
        for label in anchors(selector):
            self._buckets.setdefault(label, {})[key] = selector

    def remove(self, key: K, selector: tuple[Requirement, ...]) -> None:
        for label in anchors(selector):
            del self._buckets[label][key]
            if not self._buckets[label]:
                del self._buckets[label]

    def matching(self, labels: Mapping[str, str]) -> Iterator[K]:
        for label in (None, *labels.items()) if self._buckets else ():
            for key, selector in self._buckets.get(label, {}).items():
                if satisfies_all(selector, labels):
                    yield key


def anchors(selector: tuple[Requirement, ...]) -> set[tuple[str, str] | None]:
    """Labels of which any match has exactly one, or None if there are no such."""
    for requirement in selector:
        if requirement.operator == "In":
            return {(requirement.key, value) for value in requirement.values}
    return {None}


def tally(counts: dict[K, int], key: K, change: int) -> None:
    """Keeps no zeros."""
    if total := counts.get(key, 0) + change:
        counts[key] = total
    else:
        counts.pop(key, None)


def tally_in(table: dict[G, dict[K, int]], group: G, key: K, change: int) -> None:
    """Keeps no empty groups either."""
    tally(table.setdefault(group, {}), key, change)
    if not table[group]:
        del table[group]
