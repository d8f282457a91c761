"""A clock that jumps to the next timer."""

import heapq
import itertools
from collections.abc import Callable

# The wall time at which every simulation starts.
EPOCH = 1_800_000_000


class _Timer:
    __slots__ = ("callback",)

    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


class VirtualClock:
    """A Clock. Timers that are due together run in the order in which they were set."""

    def __init__(self) -> None:
        self._now = 0.0
        self._timers: list[tuple[float, int, _Timer]] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return EPOCH + self._now

    def after(self, seconds: float, callback: Callable[[], object]) -> _Timer:
        timer = _Timer(callback)
        heapq.heappush(self._timers, (self._now + max(seconds, 0), next(self._order), timer))
        return timer

    def advance(self, seconds: float = 0.0) -> None:
        self.run_until(self._now + seconds)

    def run_until(self, end: float) -> None:
        timers = self._timers
        while timers and timers[0][0] <= end:
            self._now, _, timer = heapq.heappop(timers)
            if timer.callback:
                timer.callback()
        self._now = end

    def next_due(self) -> float | None:
        while self._timers and not self._timers[0][2].callback:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None
