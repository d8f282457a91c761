"""A clock that jumps to the next timer."""

import heapq
import itertools


class _Timer:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class VirtualClock:
    def __init__(self):
        self._now = 0.0
        self._timers = []
        self._order = itertools.count()

    def now(self):
        return self._now

    def wall(self):
        return 1_800_000_000 + self._now

    def after(self, seconds, callback):
        timer = _Timer(callback)
        heapq.heappush(self._timers, (self._now + max(seconds, 0), next(self._order), timer))
        return timer

    def advance(self, seconds=0.0):
        end = self._now + seconds
        while self._timers and self._timers[0][0] <= end:
            self._now, _, timer = heapq.heappop(self._timers)
            if timer.callback:
                timer.callback()
        self._now = end


class RecordedCalls:
    """Keeps the calls that deciding code asks for, for a test to give their outcomes."""

    def __init__(self):
        self.calls = []

    @property
    def pending(self):
        return len(self.calls)

    def submit(self, request, done):
        self.calls.append((request, done))

    def take(self):
        (call,) = self.calls
        self.calls.clear()
        return call
