"""Writes that can wait, kept off the path of pods that are being placed."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from berth.clock import Clock, Debounced
from berth.kube.calls import Api

# Long enough for most chores to become needless, as a status write is once the kubelet reports.
DELAY = 0.25
OVERDUE = 30.0
_TICK = 0.02
_PER_TICK = 32


class Backlog:
    """Runs chores in order: when the daemon is not `busy`, or at the latest once overdue."""

    def __init__(self, clock: Clock, api: Api) -> None:
        self.busy: Callable[[], bool] = lambda: False
        self._clock = clock
        self._api = api
        self._chores: OrderedDict[Hashable, tuple[float, Callable[[], object]]] = OrderedDict()
        self._tick = Debounced(clock, self._run_due)

    def __len__(self) -> int:
        return len(self._chores)

    def add(self, key: Hashable, chore: Callable[[], object]) -> None:
        """Does nothing if a chore of this key already waits."""
        if key not in self._chores:
            self._chores[key] = (self._clock.now(), chore)
            self._tick.trigger(_TICK)

    def discard(self, key: Hashable) -> None:
        self._chores.pop(key, None)

    def _run_due(self) -> None:
        now = self._clock.now()
        busy = self.busy()
        for _ in range(_PER_TICK):
            if not self._chores:
                return
            added, chore = next(iter(self._chores.values()))
            slack = not busy and self._api.pending < _PER_TICK
            if now - added < (DELAY if slack else OVERDUE):
                break
            self._chores.popitem(last=False)
            chore()
        self._tick.trigger(_TICK)
