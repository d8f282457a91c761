"""The pods that wait for a try: active, backing off, or parked until there is room."""

import heapq
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from berth.clock import Clock, Timer, backoff

T = TypeVar("T", bound=Hashable)


class _Heap(Generic[T]):
    """Removal is lazy, and the dead never much outnumber the living."""

    def __init__(self) -> None:
        self.members: dict[T, tuple[Any, ...]] = {}
        self._order: list[tuple[tuple[Any, ...], T]] = []

    def push(self, item: T, rank: tuple[Any, ...]) -> None:
        self.members[item] = rank
        heapq.heappush(self._order, (rank, item))

    def pop(self) -> T:
        while True:
            rank, item = heapq.heappop(self._order)
            if self.members.get(item) == rank:
                del self.members[item]
                return item

    def discard(self, item: T) -> None:
        self.members.pop(item, None)
        if len(self._order) > 2 * len(self.members) + 16:
            self._order = [(rank, member) for member, rank in self.members.items()]
            heapq.heapify(self._order)


@dataclass(slots=True)
class _Place:
    # Ends with the order of arrival, so no two are equal.
    rank: tuple[Any, ...]
    failures: int = 0
    timer: Timer | None = None
    group: Hashable = None


class SchedulingQueue(Generic[T]):
    """An item is known from `add` to `remove`, and keeps its rank throughout.

    After `pop` it is the caller's, until `activate`, `back_off`, `park` or `remove`. Items are
    parked by group, so waking one costs the same however many others wait.
    """

    def __init__(
        self, clock: Clock, on_active: Callable[[], None], backoff_range: tuple[float, float]
    ) -> None:
        self._clock = clock
        self._on_active = on_active
        self._backoff_range = backoff_range
        self._arrivals = itertools.count()
        self._places: dict[T, _Place] = {}
        self._active: _Heap[T] = _Heap()
        self._parked: dict[Hashable, _Heap[T]] = {}

    def add(self, item: T, key: tuple[Any, ...]) -> None:
        self._places[item] = _Place((*key, next(self._arrivals)))
        self.activate(item)

    def remove(self, item: T) -> None:
        self._take_out(item, self._places.pop(item))

    @property
    def has_active(self) -> bool:
        return bool(self._active.members)

    def sizes(self) -> dict[str, int]:
        """By kube-scheduler's names for its queues. The rest have been popped."""
        active = len(self._active.members)
        parked = sum(len(heap.members) for heap in self._parked.values())
        backing_off = sum(place.timer is not None for place in self._places.values())
        popped = len(self._places) - active - parked - backing_off
        return {
            "active": active,
            "backoff": backing_off,
            "unschedulable": parked,
            "placing": popped,
        }

    def is_parked(self, item: T) -> bool:
        return self._places[item].group is not None

    def pop(self) -> T:
        return self._active.pop()

    def activate(self, item: T) -> None:
        place = self._places[item]
        self._take_out(item, place)
        self._active.push(item, place.rank)
        self._on_active()

    def back_off(self, item: T) -> None:
        place = self._places[item]
        self._take_out(item, place)
        place.failures += 1
        delay = backoff(place.failures, *self._backoff_range)
        place.timer = self._clock.after(delay, partial(self.activate, item))

    def park(self, item: T, group: Hashable) -> None:
        place = self._places[item]
        self._take_out(item, place)
        place.group = group
        if group not in self._parked:
            self._parked[group] = _Heap()
        self._parked[group].push(item, place.rank)

    def wake(self, group: Hashable, most: int | None = None) -> None:
        """Activates the group's best `most` items, or all, with no backoff."""
        if parked := self._parked.get(group):
            waiting = len(parked.members)
            for _ in range(waiting if most is None else min(most, waiting)):
                self.activate(parked.pop())

    def _take_out(self, item: T, place: _Place) -> None:
        if place.timer:
            place.timer.cancel()
            place.timer = None
        elif place.group is not None:
            parked = self._parked[place.group]
            parked.discard(item)
            if not parked.members:
                del self._parked[place.group]
            place.group = None
        else:
            self._active.discard(item)
