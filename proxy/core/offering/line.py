"""The waiting pods: which goes next, and how many may be in flight."""

from collections.abc import Callable

from berth.clock import Clock, Debounced
from berth.framework.queue import SchedulingQueue
from proxy.core.offering.applicant import Applicant

# Pods between offer and commit. Each may hold a node in every target.
MAX_IN_FLIGHT = 256
_STARTS_PER_TURN = 512


class Line:
    def __init__(
        self, clock: Clock, backoff_range: tuple[float, float], start: Callable[[Applicant], None]
    ) -> None:
        self._start = start
        self._start_soon = Debounced(clock, self._start_some)
        self.queue = SchedulingQueue[Applicant](clock, self._start_soon.trigger, backoff_range)
        self.in_flight: set[Applicant] = set()
        self.paused = False

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self._start_soon.trigger()

    def land(self, applicant: Applicant) -> None:
        self.in_flight.discard(applicant)
        if self.queue.has_active:
            self._start_soon.trigger()

    def _start_some(self) -> None:
        for _ in range(_STARTS_PER_TURN):
            if self.paused or not self.queue.has_active or len(self.in_flight) >= MAX_IN_FLIGHT:
                return
            self._start(self.queue.pop())
        self._start_soon.trigger()
