"""Decides what becomes of a new pod that may ask for election.

charts/berth-proxy/templates/webhook.yaml picks the pods for which this is called.
"""

from collections.abc import Sequence
from typing import NamedTuple

from berth.api import admiralty, names
from berth.api.wishes import NO, YES, as_word
from berth.kube.objects import Fields, Json, Meta

_UNSET = (names.DEFAULT_SCHEDULER, names.PROXY_SCHEDULER, admiralty.PROXY_SCHEDULER)


class _Spec(Fields, frozen=True):
    scheduler_name: str = names.DEFAULT_SCHEDULER
    node_name: str = ""


class NewPod(Fields, frozen=True):
    """It has not been validated yet, so no more is read than is needed."""

    metadata: Meta
    spec: _Spec


class Verdict(NamedTuple):
    # A JSON patch.
    patch: Sequence[Json] = ()
    warning: str = ""
    denial: str = ""


def elect(pod: NewPod, schedulers: Sequence[str]) -> Verdict:
    """`schedulers` are the proxy's profiles. The patched pod gets an empty verdict."""
    meta, annotations, own = pod.metadata, pod.metadata.annotations, pod.spec.scheduler_name
    key = names.ELECT if _words(annotations, names.ELECT) else admiralty.ELECT
    said = _words(annotations, key)
    if not said and names.ELECT in meta.labels:
        key, said = names.ELECT, {as_word(meta.labels[names.ELECT])}
    asked = said - set(NO)
    if not asked or own in schedulers or names.SOURCE in meta.labels:
        return Verdict()
    # Admiralty looks at no value.
    if key == names.ELECT and (odd := asked - set(YES)):
        return Verdict(denial=f"annotation {key}: {min(odd)[:80]!r} is neither true nor false")
    if any(owner.kind == "DaemonSet" for owner in meta.owner_references):
        return Verdict(warning=f"{key} has no effect on a DaemonSet's pod, which stays on its node")
    if pod.spec.node_name:
        return Verdict(denial=f"spec.nodeName would keep the pod here despite {key}; remove one")

    proxy = names.PROXY_SCHEDULER if names.PROXY_SCHEDULER in schedulers else schedulers[0]
    patch: list[Json] = [{"op": "add", "path": "/spec/schedulerName", "value": proxy}]
    if own in _UNSET:
        return Verdict(patch)
    # Its choice of scheduler goes with it, as a handover.
    if other := _words(annotations, names.HANDOVER) - {*YES, own}:
        return Verdict(
            denial=f"spec.schedulerName {own} contradicts annotation {names.HANDOVER}: "
            f"{min(other)[:80]!r}; remove one"
        )
    kept = {k: text for k, text in annotations.items() if k.lower() != names.HANDOVER}
    patch.append(
        {"op": "add", "path": "/metadata/annotations", "value": kept | {names.HANDOVER: own}}
    )
    return Verdict(patch, f"the pod will be handed over to the scheduler {own} of its target")


def _words(annotations: dict[str, str], key: str) -> set[str]:
    """Under the key in any letter case."""
    return {as_word(text) for name, text in annotations.items() if name.lower() == key}
