"""Tells a pod's owner what is happening: in its condition, its events and the log."""

import logging
from collections.abc import Mapping
from functools import partial

from berth.clock import Clock, timestamp
from berth.kube.backlog import Backlog
from berth.kube.events import EventRecorder
from proxy.core.lifecycle import requests
from proxy.core.lifecycle.tracking import Advance, Tracked
from proxy.core.lifecycle.writer import Writer
from proxy.core.offering.explanation import gist
from proxy.core.offering.group import ProxyProfile
from proxy.core.pods.source import SourcePod

log = logging.getLogger(__name__)

_LOGGED_LENGTH = 1000


class Teller:
    def __init__(
        self,
        clock: Clock,
        backlog: Backlog,
        writer: Writer,
        profiles: Mapping[str, ProxyProfile],
        advance: Advance,
    ) -> None:
        self._clock = clock
        self._backlog = backlog
        self._writer = writer
        self._profiles = profiles
        self._advance = advance

    def explain(self, tracked: Tracked, message: str, idle: bool, claimed_as: str = "") -> None:
        # A claimed pod keeps the decision that led to its claim.
        decision = None if claimed_as else tracked.applicant.decision
        if request := requests.waiting(tracked.pod, message, self.now(), claimed_as, decision):
            if not idle:
                return self.when_idle(tracked)
            self.warn(tracked, claimed_as or "FailedScheduling", message)
            self._writer.write(tracked, request)

    def warn(self, tracked: Tracked, reason: str, message: str) -> None:
        self.events(tracked.pod).record(tracked.pod.metadata, reason, message, warning=True)
        if tracked.warned != (said := hash((reason, gist(message)))):
            tracked.warned = said
            log_step(tracked, f"{reason}: {message[:_LOGGED_LENGTH]}")

    def when_idle(self, tracked: Tracked) -> None:
        self._backlog.add(tracked, partial(self._advance, tracked, True))

    def events(self, pod: SourcePod) -> EventRecorder:
        return self.profile(pod).plugins.handle.events

    def profile(self, pod: SourcePod) -> ProxyProfile:
        return self._profiles[pod.view.spec.scheduler_name]

    def now(self) -> str:
        return timestamp(self._clock.wall())


def log_step(tracked: Tracked, text: str, level: int = logging.INFO) -> None:
    if log.isEnabledFor(level):
        meta, target = tracked.pod.metadata, tracked.claim and tracked.claim.target
        keys = {"pod_uid": meta.uid, "pod": f"{meta.namespace}/{meta.name}", "target": target}
        log.log(level, "%s", text, extra=keys)
