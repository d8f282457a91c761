"""Learns from one dry run per template what the target's admission makes of a pod."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import msgspec
from cachetools import TLRUCache

from berth.api.names import DEFAULT_SCHEDULER, PROXY_SCHEDULER
from berth.api.references import Followed
from berth.clock import Clock
from berth.framework.dra import BROUGHT_TEMPLATE
from berth.framework.listers import NodeLister, Occupant
from berth.framework.plugin import Template
from berth.framework.profile import Profile
from berth.framework.verdicts import Handover, Prospect, Refusal, Retry
from berth.kube.calls import Reply, create_pod
from berth.kube.objects import Pod, decode_pod
from candidate.core.delegates.manifest import (
    Brings,
    Identity,
    Offered,
    delegate_manifest,
)
from candidate.core.sources import limits
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.limits import Allowance

# Nothing tells of a change to a policy or a webhook, so results age.
ADMITTED_SECONDS = 10.0
_REFUSED_SECONDS = 0.5
_CACHE_BYTES = 4 * 2**20
_REFUSAL_BYTES = 16384
_NAMED_POD = re.compile(r'^(?:pods|Pod) "[^"]*" is ')
_ASKED = "the pod or its Source asks for that"
_TOO_MUCH = Refusal("too many of the source's offers await their dry run", Retry.TEMPLATE_LATER)


class TemplateKey(NamedTuple):
    source: str
    namespace: str
    profile: str
    # The scheduler that must place the pod, if the pod or its Source says so.
    handover_to: str
    content: bytes
    # The kinds that may be copied for it.
    followed: tuple[Followed, ...] = ()
    # The pod is in this cluster, so admission has had its say.
    direct: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Admitted:
    key: TemplateKey
    digest: str
    offered: Offered
    profile: Profile
    # These describe the pod as admission left it.
    template: Template
    # While it is only reserved, and from its commit on.
    occupant: Occupant
    committed: Occupant
    handover: Handover | None
    # Something other than the default scheduler decides, so it may wait though no node fits.
    queues: bool

    @property
    def claim(self) -> tuple[str, "Admitted", int]:
        """What keeping it takes from an Allowance."""
        return self.key.source, self, len(self.key.content)


Verdict = Admitted | Refusal


def api_refusal(reply: Reply) -> Refusal:
    """Without the delegate's name, since the refusal stands for all pods of the template."""
    return Refusal(_NAMED_POD.sub("the pod is ", reply.message), Retry.TEMPLATE_LATER)


class Admission:
    def __init__(self, clock: Clock, lanes: Lanes, nodes: NodeLister) -> None:
        self._lanes = lanes
        self._judged = Allowance(limits.MAX_JUDGED_BYTES)
        self._callers = Allowance(limits.MAX_OPEN_OFFERS)
        self._nodes = nodes
        self._waiting: dict[TemplateKey, list[Callable[[Verdict], None]]] = {}
        self._verdicts: TLRUCache[TemplateKey, Verdict] = TLRUCache(
            _CACHE_BYTES, _expiry, clock.now, _size
        )

    def check(
        self,
        key: TemplateKey,
        identity: Identity,
        profile: Profile,
        anchor_uid: str,
        done: Callable[[Verdict], None],
    ) -> None:
        """Calls `done` at once if the template is known."""
        if verdict := self._verdicts.get(key):
            return done(verdict)
        if len(key.content) > limits.MAX_TEMPLATE_BYTES:
            return done(Refusal("the pod is larger than the limit of 1 MiB"))
        if key.direct:
            verdict = _as_it_is(key, profile)
            if isinstance(verdict, Admitted):
                self._verdicts[key] = verdict
            return done(verdict)
        if not self._callers.take(key.source, done):
            return done(_TOO_MUCH)
        if key in self._waiting:
            return self._waiting[key].append(done)
        if not self._judged.take(key.source, key, len(key.content)):
            self._callers.give_back(key.source, done)
            return done(_TOO_MUCH)
        self._waiting[key] = [done]
        offered = _read(key)
        if isinstance(offered, Refusal):
            return self._conclude(key, offered)
        offered.spec["schedulerName"] = key.handover_to or DEFAULT_SCHEDULER

        brings_account = offered.brings.service_account and Followed.ACCOUNT in key.followed
        account = offered.spec.get("serviceAccountName")
        stand_in: dict[str, str] = {}

        def dry_run(node: str, handover: str) -> None:
            manifest = delegate_manifest(offered, identity, node, anchor_uid)
            manifest["spec"] |= stand_in
            request = create_pod(manifest, dry_run=True)
            self._lanes.submit(key.source, request, partial(learn, node, handover))

        def learn(node: str, handover: str, reply: Reply) -> None:
            pod = decode_pod(reply.body) if reply.ok else None
            lacks_account = not pod and f'serviceaccount "{account}" not found' in reply.message
            if lacks_account and brings_account and not stand_in:
                # Only the winner may write its copy.
                stand_in.update(serviceAccountName="default", serviceAccount="default")
                dry_run(node, handover)
            elif node and (pod.spec.node_name != node if pod else reply.code in (400, 403, 422)):
                # The node may be all that is wrong: a policy forbids it, or a webhook adds a gate.
                dry_run("", "its admission takes no pod with a preset node")
            elif pod and pod.spec.scheduler_name == PROXY_SCHEDULER:
                self._conclude(key, Refusal("a delegate cannot be sent on to another cluster"))
            elif pod:
                self._conclude(key, _admitted(key, offered, profile, pod, handover))
            else:
                refusal = api_refusal(reply)
                note = f' (judged with the account "default", as "{account}" is not there yet)'
                reason = refusal.reason + note if stand_in else refusal.reason
                self._conclude(key, replace(refusal, reason=reason))

        if key.handover_to:
            dry_run("", _ASKED)
        else:
            present = self._nodes.present
            dry_run(self._nodes.name_of(int(present.argmax())) if present.any() else "none", "")

    def forget(self, key: TemplateKey) -> None:
        self._verdicts.pop(key, None)

    def _conclude(self, key: TemplateKey, verdict: Verdict) -> None:
        if isinstance(verdict, Admitted) or len(key.content) < _REFUSAL_BYTES:
            self._verdicts[key] = verdict
        self._judged.give_back(key.source, key, len(key.content))
        for done in self._waiting.pop(key):
            self._callers.give_back(key.source, done)
            done(verdict)


def _admitted(
    key: TemplateKey, offered: Offered, profile: Profile, pod: Pod, reason: str
) -> Admitted:
    if offered.brings.claim_templates and Followed.CLAIM_TEMPLATE in key.followed:
        for claim in pod.spec.resource_claims:
            name = claim.get("resourceClaimTemplateName", "")
            claim[BROUGHT_TEMPLATE] = offered.brings.claim_templates.get(name)
    spec = pod.spec
    queue = ""
    if spec.scheduling_gates:
        queue = f"it is gated by {', '.join(gate['name'] for gate in spec.scheduling_gates)}"
    elif spec.scheduler_name != DEFAULT_SCHEDULER:
        queue = f"it is for the scheduler {spec.scheduler_name}"
    elif reason and spec.node_name:
        queue = "admission chooses its node"
    handover = Handover(reason, Prospect.FITS) if reason else None
    occupant = Occupant.of(pod)
    return Admitted(
        key,
        hashlib.sha256(repr(key).encode()).hexdigest()[:16],
        offered,
        profile,
        profile.prepare(pod),
        occupant._replace(tentative=True),
        occupant._replace(tentative=False),
        Handover(queue) if queue else handover,
        bool(queue),
    )


def _as_it_is(key: TemplateKey, profile: Profile) -> Verdict:
    try:
        pod = decode_pod(key.content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Refusal(f"the offer is not a pod: {error}")
    meta = msgspec.structs.replace(pod.metadata, namespace=key.namespace)
    spec = msgspec.structs.replace(pod.spec, scheduler_name=DEFAULT_SCHEDULER, node_name="")
    nothing = Offered({}, {}, {}, Brings(), frozenset())
    return _admitted(key, nothing, profile, Pod(meta, spec), _ASKED if key.handover_to else "")


def _read(key: TemplateKey) -> Offered | Refusal:
    try:
        offered = Offered.parse(key.namespace, key.content)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Refusal(f"the offer is not a pod: {error}")
    # A kubelet evicts the target's own pods to admit one of these.
    if str(offered.spec.get("priorityClassName")).startswith("system-"):
        return Refusal("spec.priorityClassName: a source may not use the system's priorities")
    return offered


def _expiry(_key: TemplateKey, verdict: Verdict, now: float) -> float:
    return now + (_REFUSED_SECONDS if isinstance(verdict, Refusal) else ADMITTED_SECONDS)


def _size(verdict: Verdict) -> int:
    return _REFUSAL_BYTES if isinstance(verdict, Refusal) else 1024 + len(verdict.key.content)
