"""Learns from one dry run per template what the target's admission makes of a pod."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
from cachetools import TLRUCache

from berth.clock import Clock
from berth.framework.listers import Occupant
from berth.framework.plugin import Template
from berth.framework.profile import Profile
from berth.framework.verdicts import Refusal, Retry
from berth.kube.calls import Api, Reply
from berth.kube.footprint import footprint
from berth.kube.objects import decode_pod
from candidate.core.manifest import (
    Identity,
    Offered,
    create_request,
    decode_offered,
    delegate_manifest,
)

MAX_TEMPLATE_BYTES = 2**20
# Nothing tells of a change to a policy or a webhook, so results age.
ADMITTED_SECONDS = 10.0
_REFUSED_SECONDS = 0.5
_CACHE_BYTES = 4 * 2**20
_NAMED_POD = re.compile(r'^(?:pods|Pod) "[^"]*" is ')


class TemplateKey(NamedTuple):
    source: str
    namespace: str
    profile: str
    content: bytes


@dataclass(frozen=True, slots=True, eq=False)
class Admitted:
    key: TemplateKey
    offered: Offered
    profile: Profile
    # These two describe the pod as admission left it.
    template: Template
    occupant: Occupant


Verdict = Admitted | Refusal


def api_refusal(reply: Reply) -> Refusal:
    """Without the delegate's name, since the refusal stands for all pods of the template."""
    return Refusal(_NAMED_POD.sub("the pod is ", reply.message), Retry.TEMPLATE_LATER)


class Admission:
    def __init__(self, clock: Clock, api: Api) -> None:
        self._api = api
        self._waiting: dict[TemplateKey, list[Callable[[Verdict], None]]] = {}
        self._verdicts: TLRUCache[TemplateKey, Verdict] = TLRUCache(
            _CACHE_BYTES, _expiry, clock.now, _size
        )

    def check(
        self,
        content: bytes,
        identity: Identity,
        profile: Profile,
        anchor_uid: str,
        done: Callable[[Verdict], None],
    ) -> None:
        """Calls `done` at once if the template is known."""
        key = TemplateKey(identity.link.source, identity.namespace, profile.name, content)
        if verdict := self._verdicts.get(key):
            return done(verdict)
        if key in self._waiting:
            return self._waiting[key].append(done)
        offered = _read(content)
        if isinstance(offered, Refusal):
            return done(offered)
        self._waiting[key] = [done]
        request = create_request(delegate_manifest(offered, identity, "", anchor_uid), dry_run=True)
        self._api.submit(request, partial(self._learn, key, offered, profile))

    def forget(self, key: TemplateKey) -> None:
        self._verdicts.pop(key, None)

    def _learn(self, key: TemplateKey, offered: Offered, profile: Profile, reply: Reply) -> None:
        verdict: Verdict
        if reply.ok:
            pod = decode_pod(reply.body)
            occupant = Occupant.of(pod, footprint(pod))
            verdict = Admitted(key, offered, profile, profile.prepare(pod), occupant)
        else:
            verdict = api_refusal(reply)
        if isinstance(verdict, Admitted) or len(key.content) < 16384:
            self._verdicts[key] = verdict
        for done in self._waiting.pop(key):
            done(verdict)


def _read(content: bytes) -> Offered | Refusal:
    if len(content) > MAX_TEMPLATE_BYTES:
        return Refusal("the pod is larger than the limit of 1 MiB")
    try:
        offered = decode_offered(content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Refusal(f"the offer is not a pod: {error}")
    # A kubelet evicts the target's own pods to admit one of these.
    if str(offered.spec.get("priorityClassName")).startswith("system-"):
        return Refusal("spec.priorityClassName: a source may not use the system's priorities")
    return offered


def _expiry(_key: TemplateKey, verdict: Verdict, now: float) -> float:
    return now + (_REFUSED_SECONDS if isinstance(verdict, Refusal) else ADMITTED_SECONDS)


def _size(verdict: Verdict) -> int:
    return 16384 if isinstance(verdict, Refusal) else 1024 + len(verdict.key.content)
