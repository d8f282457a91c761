"""A clock that jumps to the next timer."""

import heapq
from collections import deque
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
        # The clock stands still during a burst, so many timers share few moments.
        self._moments: list[float] = []
        self._timers: dict[float, deque[_Timer]] = {}

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return EPOCH + self._now

    def after(self, seconds: float, callback: Callable[[], object]) -> _Timer:
        timer, due = _Timer(callback), self._now + max(seconds, 0)
        if due not in self._timers:
            self._timers[due] = deque()
            heapq.heappush(self._moments, due)
        self._timers[due].append(timer)
        return timer

    def advance(self, seconds: float = 0.0) -> None:
        self.run_until(self._now + seconds)

    def run_until(self, end: float) -> None:
        while (due := self.next_due()) is not None and due <= end:
            self._now = due
            if callback := self._timers[due].popleft().callback:
                callback()
        self._now = end

    def next_due(self) -> float | None:
        while self._moments:
            timers = self._timers[self._moments[0]]
            while timers and not timers[0].callback:
                timers.popleft()
            if timers:
                return self._moments[0]
            del self._timers[heapq.heappop(self._moments)]
        return None
