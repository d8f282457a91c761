"""Pods that a Permit plugin has told to wait."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from berth.clock import Clock, Timer
from berth.framework.verdicts import Refusal, Retry
from berth.settings.durations import format_duration


@dataclass
class _Waiter:
    timers: dict[str, Timer]
    done: Callable[[Refusal | None], None]


class WaitingRoom:
    """Keyed by the Cycle that the plugin's `permit` was given."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiters: dict[object, _Waiter] = {}

    def allow(self, cycle: object, plugin: str) -> None:
        """The pod goes on once every plugin that held it has allowed it."""
        waiter = self._waiters.get(cycle)
        if waiter and plugin in waiter.timers:
            waiter.timers.pop(plugin).cancel()
            if not waiter.timers:
                self._finish(cycle, None)

    def reject(self, cycle: object, reason: str) -> None:
        self._finish(cycle, Refusal(reason, Retry.POD_LATER))

    def enter(
        self, cycle: object, holds: Mapping[str, float], done: Callable[[Refusal | None], None]
    ) -> None:
        timers = {}
        for plugin, seconds in holds.items():
            reason = f"{plugin} did not permit the pod within {format_duration(seconds)}"
            timers[plugin] = self._clock.after(seconds, partial(self.reject, cycle, reason))
        self._waiters[cycle] = _Waiter(timers, done)

    def leave(self, cycle: object) -> None:
        if waiter := self._waiters.pop(cycle, None):
            for timer in waiter.timers.values():
                timer.cancel()

    def _finish(self, cycle: object, refusal: Refusal | None) -> None:
        def go_on() -> None:
            if waiter := self._waiters.get(cycle):
                self.leave(cycle)
                waiter.done(refusal)

        # Plugins call in from the middle of another pod's attempt, which must finish first.
        self._clock.after(0, go_on)
