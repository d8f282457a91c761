"""Events on pods, written when there is time for them."""

import logging
from functools import partial

from berth.clock import Clock, timestamp
from berth.kube.backlog import Backlog
from berth.kube.calls import Api, Reply, Request, resource_path
from berth.kube.objects import Meta

log = logging.getLogger(__name__)

# Events are a courtesy: past these limits they are dropped, and the pod's condition still tells.
MAX_WAITING = 100_000
_MAX_PENDING_CALLS = 4096
_MAX_MESSAGE = 4096
# The apiVersion and the kind of what an event is about.
_Kind = tuple[str, str]
_POD = ("v1", "Pod")


class EventRecorder:
    def __init__(self, component: str, clock: Clock, api: Api, backlog: Backlog) -> None:
        self._component = component
        self._clock = clock
        self._api = api
        self._backlog = backlog

    def record(
        self, pod: Meta, reason: str, message: str, *, warning: bool = False, kind: _Kind = _POD
    ) -> None:
        """A repeat of an event that is not yet written is dropped."""
        if len(self._backlog) < MAX_WAITING:
            write = partial(self._write, pod, kind, reason, message, warning, self._clock.wall())
            self._backlog.add((pod.uid, reason, message), write)

    def _write(
        self, pod: Meta, kind: _Kind, reason: str, message: str, warning: bool, at: float
    ) -> None:
        if self._api.pending > _MAX_PENDING_CALLS:
            return
        event = {
            "metadata": {"generateName": f"{pod.name[:200].rstrip('.-')}-"},
            "involvedObject": {
                "apiVersion": kind[0],
                "kind": kind[1],
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_MAX_MESSAGE],
            "source": {"component": self._component},
            "firstTimestamp": timestamp(at),
            "lastTimestamp": timestamp(at),
            "count": 1,
        }
        self._api.submit(Request("POST", resource_path("events", pod.namespace), event), _check)


def _check(reply: Reply) -> None:
    if not reply.ok:
        log.debug("an event was not written: %s", reply.message)
