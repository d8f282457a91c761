"""Advances many pods a few at a time, so that leases and other links are served in between."""

from collections import OrderedDict
from collections.abc import Iterable

from berth.clock import Clock, Debounced
from proxy.core.lifecycle.tracking import Advance, Tracked

PODS_PER_TURN = 256


class Turns:
    def __init__(self, clock: Clock, advance: Advance) -> None:
        self._advance = advance
        self._due: OrderedDict[Tracked, None] = OrderedDict()
        self._next_turn = Debounced(clock, self._take_turn)

    def advance_soon(self, tracked: Tracked) -> None:
        self._due[tracked] = None
        self._next_turn.trigger()

    def advance_all(self, pods: Iterable[Tracked]) -> None:
        """The first turn is taken at once."""
        self._due.update(dict.fromkeys(pods))
        self._take_turn()

    def _take_turn(self) -> None:
        for _ in range(min(len(self._due), PODS_PER_TURN)):
            self._advance(self._due.popitem(last=False)[0])
        if self._due:
            self._next_turn.trigger()
