"""Deletes delegates that no source pod has a claim on."""

from collections import Counter
from functools import partial

from berth.api.names import MAX_NAME
from berth.clock import Clock, backoff
from berth.kube.calls import Api, Reply, Request, resource_path
from berth.link.v1 import link_pb2 as wire
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import Link, Target

# Per target.
MAX_CHECKS = 100_000


class Strays:
    """Only a live read condemns a delegate: to a cache that lags, live ones look like orphans."""

    def __init__(self, clock: Clock, api: Api) -> None:
        self._clock = clock
        self._api = api
        self._checks: set[tuple[Link, str, int]] = set()
        self._counts: Counter[Target] = Counter()

    def check(self, target: Target, report: wire.Report) -> None:
        link, namespace = target.link, report.namespace
        if report.state == wire.DELEGATE_STATE_ABSENT or not (namespace and report.pod_name):
            return
        if max(map(len, (namespace, report.pod_name, report.attempt.pod_uid))) > MAX_NAME:
            return
        if link and target.serves(namespace) and self._counts[target] < MAX_CHECKS:
            key = (link, report.attempt.pod_uid, report.attempt.number)
            if key not in self._checks:
                self._checks.add(key)
                self._counts[target] += 1
                self._read(target, key, resource_path("pods", namespace, report.pod_name), 0)

    def _read(self, target: Target, key: tuple[Link, str, int], path: str, failures: int) -> None:
        link, uid, number = key

        def done(reply: Reply) -> None:
            if target.link is link and not reply.ok and reply.code not in (400, 404):
                again = partial(self._read, target, key, path, failures + 1)
                self._clock.after(backoff(failures + 1), again)
                return
            self._checks.remove(key)
            self._counts -= Counter([target])
            if reply.code == 404 or (
                reply.ok and is_stray(SourcePod.parse(reply.body), uid, number)
            ):
                deletion = wire.Deletion(attempt=wire.Attempt(pod_uid=uid, number=number))
                link.send(wire.ProxyMessage(deletion=deletion))

        self._api.submit(Request("GET", path, lane=target.key), done)


def is_stray(live: SourcePod, uid: str, attempt: int) -> bool:
    """Whether the pod that has the name now has no use for this attempt's delegate."""
    if live.metadata.uid != uid:
        return True
    choice = live.choice
    return choice is not None and choice.attempt > (attempt if choice.target else attempt - 1)
