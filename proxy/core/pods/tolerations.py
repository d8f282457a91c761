"""Lifts the time limit from a pod's node-health tolerations, and gives the delegate the originals.

A virtual node goes unready whenever the proxy is down, which must evict nothing.
"""

from msgspec.structs import replace

from berth.kube.matching import tolerates
from berth.kube.objects import Taint, Toleration
from proxy.core.pods.source import SourcePod

_HEALTH_TAINTS = (
    Taint("node.kubernetes.io/not-ready", "NoExecute"),
    Taint("node.kubernetes.io/unreachable", "NoExecute"),
)


def lift(pod: SourcePod) -> tuple[list[Toleration], tuple[tuple[int, int | None], ...]]:
    """The new tolerations, and `Choice.lifted`."""
    tolerations = list(pod.view.spec.tolerations)
    lifted = dict(pod.choice.lifted if pod.choice else ())
    for taint in _HEALTH_TAINTS:
        matching = [i for i, t in enumerate(tolerations) if tolerates([t], taint)]
        for index in matching:
            if (seconds := tolerations[index].toleration_seconds) is not None:
                lifted[index] = seconds
                tolerations[index] = replace(tolerations[index], toleration_seconds=None)
        if not matching:
            lifted[len(tolerations)] = None
            tolerations.append(Toleration(taint.key, "Exists", effect=taint.effect))
    return tolerations, tuple(lifted.items())


def restored(pod: SourcePod) -> list[Toleration]:
    """The API lets none be removed, so one that was added is left with no time at all."""
    lifted = dict(pod.choice.lifted if pod.choice else ())
    return [
        replace(toleration, toleration_seconds=lifted[index] or 0)
        if index in lifted
        else toleration
        for index, toleration in enumerate(pod.view.spec.tolerations)
    ]


def original(pod: SourcePod) -> list[Toleration]:
    lifted = dict(pod.choice.lifted if pod.choice else ())
    return [
        replace(toleration, toleration_seconds=lifted[index]) if index in lifted else toleration
        for index, toleration in enumerate(pod.view.spec.tolerations)
        if lifted.get(index, 0) is not None
    ]
