"""Time as an input to the deciding code."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> float:
        """Seconds on a clock that never goes back."""

    def wall(self) -> float:
        """Seconds since 1970, for timestamps only."""

    def after(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Calls back later, never from within this call."""


def timestamp(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", precision).replace("+00:00", "Z")


def backoff(failures: int, first: float = 1.0, limit: float = 10.0) -> float:
    """The delay after the given number of failures in a row, from 1."""
    return min(limit, first * 2.0 ** min(failures - 1, 32))


class Alarm:
    """Calls back just after the next of some moments."""

    __slots__ = ("_timer",)

    def __init__(self) -> None:
        self._timer: Timer | None = None

    def set(
        self, clock: Clock, now: float, moments: Iterable[float], callback: Callable[[], object]
    ) -> None:
        self.stop()
        if ahead := [moment - now for moment in moments if moment > now]:
            self._timer = clock.after(min(ahead) + 0.001, callback)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


class Debounced:
    """Runs a callback once for any number of triggers that come before it."""

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self._clock = clock
        self._callback = callback
        self._armed = False

    @property
    def armed(self) -> bool:
        return self._armed

    def trigger(self, delay: float = 0.0) -> None:
        if not self._armed:
            self._armed = True
            self._clock.after(delay, self._fire)

    def hurry(self) -> None:
        """Runs the callback now too, if it is due to run."""
        if self._armed:
            self._callback()

    def _fire(self) -> None:
        self._armed = False
        self._callback()
