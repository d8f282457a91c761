"""Writes a target's warnings as events: on the pods that it has won, and on what they use."""

import re
from collections.abc import Callable

from cachetools import TTLCache

from berth.api.names import PROXY_SCHEDULER
from berth.api.references import Ref
from berth.clock import Clock
from berth.kube.backlog import Backlog
from berth.kube.calls import Api
from berth.kube.events import EventRecorder
from berth.kube.objects import Meta
from berth.link.refusals import MAX_REASON
from berth.link.v1 import link_pb2 as wire
from proxy.core.following.supply import Supply
from proxy.core.targets.fleet import Target

# One object gets this many different warnings in that long.
_MOST, _SECONDS = 16, 600.0
_OBJECTS = 65_536
_REASON = re.compile(r"[A-Za-z0-9_-]{1,128}")


class Warnings:
    def __init__(
        self,
        clock: Clock,
        api: Api,
        backlog: Backlog,
        supply: Supply,
        won: Callable[[Target, wire.Attempt], Meta | None],
    ) -> None:
        self._events = EventRecorder(PROXY_SCHEDULER, clock, api, backlog)
        self._supply = supply
        self._won = won
        self._said: TTLCache[str, set[int]] = TTLCache(_OBJECTS, _SECONDS, clock.now)

    def relay(self, target: Target, warning: wire.Notice) -> None:
        if target.link and (ref := Ref.from_wire(warning.original)):
            about = self._supply.sent_to(target.link, ref)
            kind = (ref.kind.api_version, ref.kind.value)
        else:
            about, kind = self._won(target, warning.attempt), ("v1", "Pod")
        if not about:
            return
        reason = warning.reason if _REASON.fullmatch(warning.reason) else "Warning"
        message = f"{target.key}: {warning.message[:MAX_REASON]}"
        said = self._said.setdefault(about.uid, set())
        if len(said) < _MOST and (text := hash((reason, message))) not in said:
            said.add(text)
            self._events.record(about, reason, message, warning=True, kind=kind)
