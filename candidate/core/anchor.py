"""What the Anchor says: who owns new delegates, and whether a source's history is whole."""

from collections.abc import Callable

from berth.api import kinds, names
from berth.kube.calls import Request, patch
from berth.kube.objects import Meta, Object


class Anchor:
    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        # Empty while there is none. A pod whose owner is gone would be collected at once.
        self.uid = ""
        self._last = Meta()

    def update(self, anchor: Object) -> None:
        meta = anchor.metadata
        if meta.uid != self._last.uid or meta.version >= self._last.version:
            self._last, self.uid = meta, "" if meta.deletion_timestamp else meta.uid
            self.on_change()

    def remove(self) -> None:
        self.uid = ""

    def era(self, source: str) -> str:
        """While this stays the same, an unsettled delegate that is not there never was."""
        return f"{self._last.uid[:8]}-{self._last.annotations.get(names.ERA_PREFIX + source, '')}"


def end_era(source: str, now: float) -> Request:
    marks = {names.ERA_PREFIX + source: str(round(now * 1000))}
    return patch(kinds.ANCHOR.path(name=names.ANCHOR), {"metadata": {"annotations": marks}})
