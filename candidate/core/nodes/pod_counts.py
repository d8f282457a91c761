"""How many occupants of each node match a selector, kept up to date for the selectors in use."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from berth.framework.indexes import RowCounts, SelectorIndex, anchors, tally
from berth.framework.listers import Occupant, PodSelector
from berth.kube.matching import satisfies_all

MAX_SELECTORS = 2048


class _Kind(NamedTuple):
    """Occupants that no selector can tell apart."""

    namespace: str
    labels: tuple[tuple[str, str], ...]
    deleting: bool
    tentative: bool


class PodCounts:
    def __init__(self) -> None:
        self._rows: dict[_Kind, dict[int, int]] = {}
        self._kinds_by_label: dict[tuple[str, str], set[_Kind]] = {}
        self._counts: OrderedDict[PodSelector, RowCounts] = OrderedDict()
        self._selectors: SelectorIndex[PodSelector] = SelectorIndex()

    def of(self, selector: PodSelector) -> RowCounts:
        if selector in self._counts:
            self._counts.move_to_end(selector)
            return self._counts[selector]
        if len(self._counts) >= MAX_SELECTORS:
            oldest, _ = self._counts.popitem(last=False)
            self._selectors.remove(oldest, oldest.labels)
        counts = self._counts[selector] = RowCounts()
        self._selectors.add(selector, selector.labels)
        for kind in self._likely_kinds(selector):
            if _in_scope(selector, kind) and satisfies_all(selector.labels, dict(kind.labels)):
                for row, count in self._rows[kind].items():
                    counts.add(row, count)
        return counts

    def index(self, occupant: Occupant, row: int, sign: int) -> None:
        labels = tuple(occupant.labels.items())
        kind = _Kind(occupant.namespace, labels, occupant.deleting, occupant.tentative)
        if kind not in self._rows:
            self._rows[kind] = {}
            for label in labels:
                self._kinds_by_label.setdefault(label, set()).add(kind)
        tally(self._rows[kind], row, sign)
        if not self._rows[kind]:
            del self._rows[kind]
            for label in labels:
                self._kinds_by_label[label].remove(kind)
                if not self._kinds_by_label[label]:
                    del self._kinds_by_label[label]
        for selector in self._selectors.matching(occupant.labels):
            if _in_scope(selector, kind):
                self._counts[selector].add(row, sign)

    def _likely_kinds(self, selector: PodSelector) -> Iterable[_Kind]:
        for label in anchors(selector.labels):
            yield from self._rows if label is None else self._kinds_by_label.get(label, ())


def _in_scope(selector: PodSelector, kind: _Kind) -> bool:
    return (
        (selector.namespaces is None or kind.namespace in selector.namespaces)
        and (selector.with_deleting or not kind.deleting)
        and (selector.with_tentative or not kind.tentative)
    )
