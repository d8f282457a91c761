"""Decides which originals each link gets: those of the pods that it has won, and no others."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec

from berth.api.contents import ClaimTemplate
from berth.api.references import Followed, Ref, references
from berth.clock import Clock
from berth.kube.calls import Api
from berth.kube.objects import Json, Meta
from berth.link.v1 import link_pb2 as wire
from proxy.core.following.originals import Original, Originals, Version
from proxy.core.following.routes import Routes
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import Link

_NONE: frozenset[Ref] = frozenset()


@dataclass(slots=True, eq=False)
class _User:
    pod: SourcePod
    named: frozenset[Ref] = _NONE
    # The link that has its delegate, and what that link is sent for its sake.
    link: Link | None = None
    sent: frozenset[Ref] = _NONE


class Supply:
    def __init__(self, clock: Clock, api: Api, wake: Callable[[str], None]) -> None:
        """`wake` gets the UID of a waiting pod whose `obstacle` or `brings` may have changed."""
        self.originals = Originals(clock, api, self._original_changed)
        self.routes = Routes(self._route_changed)
        self._wake = wake
        # By namespace, then by UID.
        self._users: dict[str, dict[str, _User]] = {}
        self._links: dict[Ref, Counter[Link]] = defaultdict(Counter)

    def update(self, pod: SourcePod, link: Link | None) -> None:
        meta = pod.metadata
        users = self._users.setdefault(meta.namespace, {})
        link = link if link and link.welcome.follows else None
        if not (user := users.get(meta.uid)):
            user = users[meta.uid] = _User(pod)
            self._name(user, references(meta.namespace, pod.outline))
        elif user.pod is pod and user.link is link:
            return
        before, user.pod = user.pod, pod
        # Nothing else in a pod's spec can come to name another object.
        debugged = before.outline.ephemeral_containers != pod.outline.ephemeral_containers
        if debugged:
            self._name(user, user.named | references(meta.namespace, pod.outline))
        if debugged or link is not user.link or before.metadata.labels != meta.labels:
            self._send_for(user, link)

    def remove(self, meta: Meta) -> None:
        users = self._users.get(meta.namespace, {})
        if user := users.pop(meta.uid, None):
            self._send_for(user, None)
            for ref in user.named:
                self.originals.release(ref, meta.uid)
            if not users:
                del self._users[meta.namespace]

    def obstacle(self, meta: Meta) -> str | None:
        """None once all that the pod names has been read. Empty while there is nothing to say."""
        named = map(self.originals.by_ref.__getitem__, self._users[meta.namespace][meta.uid].named)
        return max((original.problem for original in named if not original.version), default=None)

    def brings(self, meta: Meta) -> Json:
        """What a candidate must know to answer an offer. Every target sees it."""
        brings: Json = {}
        for ref in sorted(self._users[meta.namespace][meta.uid].named):
            version = self._version(ref)
            if version and isinstance(version.content, ClaimTemplate):
                brings.setdefault("claimTemplates", {})[ref.name] = version.content.spec
            elif version and version.content and ref.kind is Followed.ACCOUNT:
                brings["serviceAccount"] = True
        return brings

    def sent_to(self, link: Link, ref: Ref) -> Meta | None:
        version = self._version(ref) if link in self._links.get(ref, ()) else None
        return version.metadata if version and version.content else None

    def _name(self, user: _User, named: frozenset[Ref]) -> None:
        for ref in named - user.named:
            self.originals.hold(ref, user.pod.metadata.uid)
        user.named = named

    def _send_for(self, user: _User, link: Link | None) -> None:
        meta, wanted = user.pod.metadata, _NONE
        if link:
            routes = self.routes.leading_to(meta.namespace, meta.labels)
            wanted = user.named | routes if routes else user.named
            for ref in sorted(wanted - user.sent if link is user.link else wanted):
                links = self._links[ref]
                links[link] += 1
                if links[link] == 1:
                    self._send(ref, link)
        if user.link:
            for ref in user.sent - wanted if link is user.link else user.sent:
                self._forget(ref, user.link)
        user.link, user.sent = link, wanted

    def _forget(self, ref: Ref, link: Link) -> None:
        links = self._links[ref]
        links[link] -= 1
        if not links[link]:
            del links[link]
            link.send(wire.ProxyMessage(forget_original=ref.to_wire()))
        if not links:
            del self._links[ref]

    def _send(self, ref: Ref, *links: Link) -> None:
        if links and (version := self._version(ref)):
            content = msgspec.json.encode(version.content) if version.content else b""
            original = wire.Original(name=ref.to_wire(), content=content)
            for link in links:
                link.send(wire.ProxyMessage(original=original))

    def _version(self, ref: Ref) -> Version | None:
        if ref.kind.routes:
            return self.routes.versions.get(ref, Version())
        return self.originals.by_ref[ref].version

    def _original_changed(self, original: Original) -> None:
        self._send(original.ref, *self._links.get(original.ref, ()))
        users = self._users[original.ref.namespace]
        for uid in [uid for uid in original.users if not users[uid].pod.placed]:
            self._wake(uid)

    def _route_changed(self, ref: Ref) -> None:
        before = list(self._links.get(ref, ()))
        if not self.routes.versions.get(ref, Version()).content:
            # Before it is forgotten, so that its copies go at once.
            self._send(ref, *before)
        concerns = partial(self.routes.may_lead_to, ref)
        for user in self._users.get(ref.namespace, {}).values():
            if user.link and concerns(user.pod.metadata.labels, user.sent):
                self._send_for(user, user.link)
        self._send(ref, *(link for link in before if link in self._links.get(ref, ())))
