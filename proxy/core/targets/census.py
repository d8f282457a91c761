"""Which target each live pod is in or on its way to, counted by label selector."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from cachetools import LRUCache

from berth.api.names import WORKLOAD
from berth.api.wishes import workload_of
from berth.kube.matching import satisfies_all
from berth.kube.objects import Meta, Requirement

Selector = tuple[Requirement, ...]

# Per namespace. One that was dropped is counted afresh when it is next asked for.
_SELECTORS = 256


class _Seat(NamedTuple):
    target: str
    labels: Mapping[str, str]


def _seat(target: str, pod: Meta) -> _Seat:
    workload = workload_of(pod)
    return _Seat(target, pod.labels | {WORKLOAD: workload} if workload else pod.labels)


class _Namespace:
    def __init__(self) -> None:
        self.chosen: dict[str, _Seat] = {}
        self.claimed: dict[str, _Seat] = {}
        self.counts: LRUCache[Selector, Counter[str]] = LRUCache(_SELECTORS)

    def seat(self, uid: str) -> _Seat | None:
        return self.chosen.get(uid) or self.claimed.get(uid)


class Census:
    """A pod counts from the moment that a target is chosen, so a burst sees its own pods."""

    def __init__(self) -> None:
        # Called with the namespace in which a pod has come, gone or changed its labels.
        self.on_change: Callable[[str], None] = lambda _: None
        self.version = 0
        self._namespaces: dict[str, _Namespace] = {}
        self._left_out: _Seat | None = None

    def set_chosen(self, pod: Meta, target: str | None) -> None:
        """The target whose reservation the pod holds. It goes before a claim."""
        self._set(pod, target, chosen=True)

    def set_claimed(self, pod: Meta, target: str | None) -> None:
        """The target that may have its delegate. None once the pod has ended or is deleted."""
        self._set(pod, target, chosen=False)

    def count(self, namespace: str, selector: Selector) -> Mapping[str, int]:
        if not (pods := self._namespaces.get(namespace)):
            return {}
        if (counts := pods.counts.get(selector)) is None:
            seats = (pods.claimed | pods.chosen).values()
            counts = Counter(seat.target for seat in seats if satisfies_all(selector, seat.labels))
            pods.counts[selector] = counts
        if self._left_out and satisfies_all(selector, self._left_out.labels):
            return counts - Counter([self._left_out.target])
        return counts

    @contextmanager
    def without(self, pod: Meta, target: str) -> Iterator[None]:
        """For judging a pod that would leave that target."""
        self._left_out = _seat(target, pod)
        try:
            yield
        finally:
            self._left_out = None

    def _set(self, pod: Meta, target: str | None, *, chosen: bool) -> None:
        if not (pods := self._namespaces.get(pod.namespace)):
            if not target:
                return
            pods = self._namespaces[pod.namespace] = _Namespace()
        before, seats = pods.seat(pod.uid), pods.chosen if chosen else pods.claimed
        if target:
            seats[pod.uid] = _seat(target, pod)
        else:
            seats.pop(pod.uid, None)
        if (after := pods.seat(pod.uid)) == before:
            return
        for selector, counts in list(pods.counts.items()) if pods.counts else ():
            for seat, change in ((before, -1), (after, 1)):
                if seat and satisfies_all(selector, seat.labels):
                    counts[seat.target] += change
        if not pods.chosen and not pods.claimed:
            del self._namespaces[pod.namespace]
        self.version += 1
        self.on_change(pod.namespace)
