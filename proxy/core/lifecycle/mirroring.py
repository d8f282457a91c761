"""Writes a delegate's status to its pod, once per change (step 7)."""

from dataclasses import replace

from berth.kube.calls import Reply
from berth.kube.objects import PodStatus
from proxy.core.lifecycle import requests, statuses
from proxy.core.lifecycle.telling import Teller
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.lifecycle.writer import Writer


class Mirroring:
    def __init__(self, writer: Writer, teller: Teller) -> None:
        self._writer = writer
        self._teller = teller

    def mirror(self, tracked: Tracked, idle: bool) -> None:
        pod, claim, delegate = tracked.pod, tracked.claim, tracked.delegate
        assert claim and delegate
        if tracked.mirrored == (pod.metadata.version, delegate):
            return
        status = statuses.mirrored(pod, delegate, claim.target, self._teller.now())
        if status != pod.view.status or (idle and pod.has_finalizer and not pod.deleting):
            self.write_status(tracked, status)
        elif pod.has_finalizer and not pod.deleting:
            # The kubelet's first report will most likely come sooner, and save this write.
            self._teller.when_idle(tracked)

    def write_status(self, tracked: Tracked, status: PodStatus) -> None:
        delegate = tracked.delegate

        def done(reply: Reply) -> None:
            if delegate and reply.ok:
                tracked.mirrored = (tracked.patched, delegate)
            elif delegate and reply.code in (400, 413, 422) and tracked.delegate is delegate:
                # The phase must get through, whatever else the source finds invalid.
                bare = statuses.phase_only(tracked.pod.view.status, delegate.status)
                tracked.delegate = replace(delegate, status=bare)

        self._writer.write(tracked, requests.status(tracked.pod, status), done)
