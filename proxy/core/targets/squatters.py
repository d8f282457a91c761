"""Pods of other schedulers that were put on a virtual node by hand. Nothing runs them."""

from functools import partial

from berth.api.names import CHOICE
from berth.clock import Clock
from berth.kube.calls import Api, Reply, Request, delete, patch, resource_path
from berth.kube.objects import Pod

_REASON = "NotScheduledByBerth"
_MESSAGE = "Nothing runs on a virtual node. Remove nodeName, and set Berth's schedulerName."
_RETRY_SECONDS = 5.0


class Squatters:
    """Says so on the pod, and finishes its deletion as a kubelet would."""

    def __init__(self, clock: Clock, api: Api) -> None:
        self._clock = clock
        self._api = api

    def pod_changed(self, pod: Pod) -> None:
        meta = pod.metadata
        path = resource_path("pods", meta.namespace, meta.name)
        if CHOICE in meta.annotations:
            # Its profile has left this proxy's configuration, and its delegate may be running.
            return
        if meta.deletion_grace_period_seconds:
            self._send(delete(path, meta.uid, 0))
        elif not pod.status.reason and not pod.status.finished:
            metadata = {"uid": meta.uid, "resourceVersion": meta.resource_version}
            status = {"reason": _REASON, "message": _MESSAGE}
            self._send(patch(f"{path}/status", {"metadata": metadata, "status": status}))

    def _send(self, request: Request) -> None:
        def done(reply: Reply) -> None:
            if not reply.ok and reply.code not in (404, 409):
                self._clock.after(_RETRY_SECONDS, partial(self._send, request))

        self._api.submit(request, done)
