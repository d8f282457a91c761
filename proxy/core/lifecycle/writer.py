"""Keeps each pod to one write at a time, and says when its next step may be taken."""

import logging
from collections.abc import Callable
from functools import partial

from berth.clock import Clock, backoff
from berth.kube.calls import Api, Reply, Request
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.pods.source import SourcePod

log = logging.getLogger(__name__)

_OUTDATED_SECONDS = 10.0


class Writer:
    def __init__(self, clock: Clock, api: Api, advance: Callable[[Tracked], None]) -> None:
        self._clock = clock
        self._api = api
        self._advance = advance

    def write(
        self, tracked: Tracked, request: Request, then: Callable[[Reply], None] | None = None
    ) -> None:
        version = tracked.pod.metadata.version

        def done(reply: Reply) -> None:
            tracked.busy = False
            overtaken = reply.code in (404, 409)
            if reply.ok and request.method == "PATCH":
                patched = SourcePod.parse(reply.body)
                tracked.patched = patched.metadata.version
                tracked.take(patched)
            elif reply.ok or overtaken:
                # The pod has changed, and the reply does not say how.
                tracked.outdated = version
            if then:
                then(reply)
            if overtaken:
                self._clock.after(
                    _OUTDATED_SECONDS, partial(self._doubt_outdated, tracked, version)
                )
            if reply.ok or overtaken:
                tracked.failures = 0
                return self._advance(tracked)
            log.warning("%s %s: %s", request.method, request.path, reply.message)
            tracked.failures += 1
            self.pause(tracked, backoff(tracked.failures, first=0.25))

        tracked.busy = True
        self._api.submit(request, done)

    def _doubt_outdated(self, tracked: Tracked, version: int) -> None:
        """A webhook can answer with those codes too, and then no new version comes."""
        if tracked.outdated == version == tracked.pod.metadata.version:
            tracked.outdated = -1
            self._advance(tracked)

    def pause(self, tracked: Tracked, seconds: float) -> None:
        def resume() -> None:
            tracked.busy = False
            self._advance(tracked)

        tracked.busy = True
        self._clock.after(seconds, resume)
