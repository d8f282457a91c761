"""Tells a target of the changes to a pod, until its delegate has them."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from berth.api import parts
from berth.clock import Clock, Timer, backoff
from berth.link.v1 import link_pb2 as wire
from proxy.core.lifecycle.steps import Delegate
from proxy.core.pods.source import SourcePod
from proxy.core.pods.translation import parts_for_delegate
from proxy.core.targets.fleet import Link

_LONGEST_PAUSE = 120.0


@dataclass(slots=True)
class Amending:
    """One for each pod."""

    _pod: SourcePod | None = None
    _revision: str = ""
    # To whom it was last sent, from which revision, and to which.
    _sent: tuple[Link, str, str] | None = None
    _repeats: int = 0
    _pause: Timer | None = None

    def review(
        self,
        pod: SourcePod,
        delegate: Delegate,
        link: Link,
        clock: Clock,
        wake: Callable[[], None],
    ) -> None:
        if not delegate.revision or delegate.status.finished or delegate.deleting or pod.deleting:
            self._pod = None
            return
        if not self._pod or _changeable(self._pod) != _changeable(pod):
            prints = parts.fingerprints(parts_for_delegate(pod))
            self._revision = parts.revision(parts.as_mark(prints))
        self._pod = pod
        change = (link, delegate.revision, self._revision)
        if self._revision == delegate.revision or (change == self._sent and self._pause):
            return

        def resume() -> None:
            self._pause = None
            wake()

        if self._pause:
            self._pause.cancel()
        self._repeats = self._repeats + 1 if change == self._sent else 1
        self._sent = change
        self._pause = clock.after(backoff(self._repeats, limit=_LONGEST_PAUSE), resume)
        attempt = wire.Attempt(pod_uid=pod.metadata.uid, number=delegate.attempt)
        content = msgspec.json.encode(parts_for_delegate(pod))
        link.send(wire.ProxyMessage(amendment=wire.Amendment(attempt=attempt, parts=content)))


def _changeable(pod: SourcePod) -> object:
    gates = pod.outline.readiness_gates and pod.view.status.conditions
    return pod.metadata.labels, pod.metadata.annotations, pod.outline, gates
