"""Real time for the deciding code."""

import asyncio
import time
from collections.abc import Callable


class _Timer:
    __slots__ = ("_callbacks", "_handle")

    def __init__(self, callbacks: dict["_Timer", Callable[[], object]], seconds: float) -> None:
        self._callbacks = callbacks
        self._handle = asyncio.get_running_loop().call_later(seconds, self._fire)

    def cancel(self) -> None:
        self._callbacks.pop(self, None)
        self._handle.cancel()

    def _fire(self) -> None:
        if callback := self._callbacks.pop(self, None):
            callback()


class LoopClock:
    """A Clock."""

    def __init__(self) -> None:
        self.stopped = False
        self._callbacks: dict[_Timer, Callable[[], object]] = {}

    def now(self) -> float:
        return time.monotonic()

    def wall(self) -> float:
        return time.time()

    def after(self, seconds: float, callback: Callable[[], object]) -> _Timer:
        timer = _Timer(self._callbacks, seconds)
        if not self.stopped:
            self._callbacks[timer] = callback
        return timer

    def stop(self) -> None:
        """No callback runs from here on, and none keeps its objects in memory."""
        self.stopped = True
        self._callbacks.clear()
