"""What the Anchor says: who owns new delegates, and whether a source's history is whole."""

import hashlib
from collections.abc import Callable, Collection

from berth.api import kinds, names
from berth.kube.calls import Request, patch
from berth.kube.objects import Meta, Object
from candidate.core.delegates.manifest import Identity

# Well within the 256 KiB that annotations may have.
MAX_MARKS = 512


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
        """While this stays the same, an unsettled delegate is there, is marked, or never was."""
        return f"{self._last.uid[:8]}-{self._last.annotations.get(names.ERA_PREFIX + source, '')}"

    def may_have_let_go(self, identity: Identity, era: str) -> bool:
        """`era` is that in which the delegate would have been created, if it is known."""
        whole = era in ("", self.era(identity.link.source))
        return not whole or _mark(identity) in self._last.annotations

    def record(self, source: str, leaving: Collection[Identity], now: float) -> Request:
        """Marks each delegate. Without room for that it ends the era, which puts all in doubt."""
        known = self._last.annotations
        marks: dict[str, str | None] = dict.fromkeys(map(_mark, leaving), source)
        if len(known) + len(marks) > MAX_MARKS:
            own = (k for k in known if k.startswith(names.LET_GO_PREFIX) and known[k] == source)
            marks = dict.fromkeys(own)
            marks[names.ERA_PREFIX + source] = str(round(now * 1000))
        return patch(kinds.ANCHOR.path(name=names.ANCHOR), {"metadata": {"annotations": marks}})


def _mark(identity: Identity) -> str:
    attempt = f"{identity.link.source}/{identity.uid}/{identity.attempt}"
    return names.LET_GO_PREFIX + hashlib.sha256(attempt.encode()).hexdigest()[:16]
