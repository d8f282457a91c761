"""Follows each delegate, reports it to its source, and makes the calls that it is owed."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import partial

from cachetools import FIFOCache

from berth.api import names
from berth.api.references import from_mark
from berth.clock import Clock, backoff
from berth.kube.calls import Reply, Request
from berth.kube.footprint import footprint
from berth.kube.objects import Meta, Pod, decode_pod, find_condition
from berth.link.v1 import link_pb2 as wire
from candidate.core.copies.intake import Copies
from candidate.core.delegates.delegate import Delegate
from candidate.core.delegates.direct_binds import DirectBinds
from candidate.core.delegates.lookup import look_up
from candidate.core.delegates.manifest import Identity, LinkId, identify
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.observer import Observer
from candidate.core.reserving.admission import Admission
from candidate.core.reserving.reserved import Handovers
from candidate.core.sources.holdings import Holding, Holdings
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.session import Session, Sessions

log = logging.getLogger(__name__)

_DEPARTED_UIDS = 4096
_EVENT_LEAD_SECONDS = 2.0


class Ledger:
    def __init__(
        self,
        clock: Clock,
        lanes: Lanes,
        snapshot: Snapshot,
        admission: Admission,
        handovers: Handovers,
        holdings: Holdings,
        sessions: Sessions,
        copies: Copies,
    ) -> None:
        self.observer = Observer()
        self.direct = DirectBinds(clock)
        self._clock = clock
        self._lanes = lanes
        self._holdings = holdings
        self._snapshot = snapshot
        self._admission = admission
        self._handovers = handovers
        self._sessions = sessions
        self._copies = copies
        self._delegates: dict[LinkId, dict[tuple[str, int], Delegate]] = {}
        # By the delegate's own UID, so that one whose marks are edited is still followed.
        self._watched: dict[str, Delegate] = {}
        # A lagging watch or a slow reply must not bring these back.
        self._departed: FIFOCache[str, None] = FIFOCache(_DEPARTED_UIDS)

    def find(self, link: LinkId, uid: str, attempt: int) -> Delegate | None:
        return self._delegates.get(link, {}).get((uid, attempt))

    def add(self, identity: Identity) -> Delegate:
        delegate = Delegate(identity, self._clock.now())
        self._delegates.setdefault(identity.link, {})[identity.uid, identity.attempt] = delegate
        return delegate

    def forget(self, delegate: Delegate) -> None:
        identity = delegate.identity
        if self.find(identity.link, identity.uid, identity.attempt) is delegate:
            del self._delegates[identity.link][identity.uid, identity.attempt]
            if not self._delegates[identity.link]:
                del self._delegates[identity.link]
            if delegate.meta:
                self._departed[delegate.meta.uid] = None

    def links(self) -> Iterable[LinkId]:
        return self._delegates.keys()

    def of(self, link: LinkId) -> Iterable[Delegate]:
        return self._delegates.get(link, {}).values()

    def existing(self, link: LinkId, attempt: wire.Attempt) -> Identity | None:
        delegate = self.find(link, attempt.pod_uid, attempt.number)
        return delegate.identity if delegate and delegate.meta and not delegate.gone else None

    def census(self) -> Counter[tuple[str, str]]:
        """How many delegates exist, by source and namespace."""
        return Counter(
            (link.source, delegate.identity.namespace)
            for link, delegates in self._delegates.items()
            for delegate in delegates.values()
            if delegate.meta and not delegate.gone
        )

    def inventory(self, session: Session) -> list[wire.CandidateMessage]:
        covers = session.share.covers
        return [
            d.report() for d in self.of(session.link) if d.meta and covers(d.identity.namespace)
        ]

    def settle(self, link: LinkId, attempt: wire.Attempt) -> None:
        if delegate := self.find(link, attempt.pod_uid, attempt.number):
            self.let_go(delegate)

    def let_go(self, delegate: Delegate) -> None:
        delegate.settle_wanted = True
        self._tend(delegate)

    def withdraw(self, link: LinkId, attempt: wire.Attempt) -> None:
        if delegate := self.find(link, attempt.pod_uid, attempt.number):
            delegate.withdrawal_wanted = True
            self._tend(delegate)

    def delete(self, link: LinkId, deletion: wire.Deletion) -> None:
        if delegate := self.find(link, deletion.attempt.pod_uid, deletion.attempt.number):
            delegate.deletion = wire.Deletion()
            # A copy, since a part of a batch keeps the whole batch in memory.
            delegate.deletion.CopyFrom(deletion)
            self._tend(delegate)

    def pod_changed(self, pod: Pod) -> None:
        delegate = self.observe(pod, from_watch=True)
        assumed = None
        if delegate:
            delegate.watched = True
            self._watched[pod.metadata.uid] = delegate
            assumed, delegate.assumed = delegate.assumed, None
        self._snapshot.set_pod(pod, assumed)
        if self.direct.holds:
            self.direct.pod_changed(pod)
        if delegate and delegate.estimate:
            judged = find_condition(pod.status.conditions, "PodScheduled")
            if judged or pod.spec.node_name or pod.metadata.deletion_timestamp:
                self._drop_estimate(delegate)

    def pod_removed(self, uid: str, last: Pod | None) -> None:
        self._snapshot.remove_pod(uid)
        self.direct.pod_removed(uid)
        if delegate := self._watched.pop(uid, None):
            if last:
                delegate.observe(last, from_watch=True)
            self._mark_gone(delegate)

    def warned(self, about: Meta, reason: str, message: str, *, again: bool = True) -> None:
        if delegate := self._watched.get(about.uid):
            if session := self._sessions.owning(delegate.identity):
                session.send(delegate.warning(reason, message))
        elif again:
            # The event may have overtaken its pod.
            repeat = partial(self.warned, about, reason, message, again=False)
            self._clock.after(_EVENT_LEAD_SECONDS, repeat)

    def relisting(self) -> None:
        """The watch had a gap, in which a delegate may have started, or come and gone."""
        for delegates in self._delegates.values():
            for delegate in delegates.values():
                delegate.untouched = False
                if delegate.meta and not delegate.watched and not delegate.gone:
                    confirm = partial(self._confirm, delegate)
                    look_up(self._clock, self._lanes, delegate.identity, confirm)

    def _confirm(self, delegate: Delegate, pod: Pod | None) -> None:
        if not pod and not delegate.watched:
            self._mark_gone(delegate)

    def observe(
        self, pod: Pod, delegate: Delegate | None = None, *, from_watch: bool = False
    ) -> Delegate | None:
        """Takes in a state of a pod, from the watch or a reply. None if it is no delegate."""
        delegate = delegate or self._watched.get(pod.metadata.uid)
        if not delegate:
            if not (identity := identify(pod.metadata)) or pod.metadata.uid in self._departed:
                return None
            known = self.find(identity.link, identity.uid, identity.attempt)
            if known and known.meta and known.meta.uid != pod.metadata.uid:
                return None
            delegate = known or self.add(identity)
        if reserved := delegate.creating:
            delegate.creating = None
            self.observer.created("created")
            where = f"on {pod.spec.node_name}" if pod.spec.node_name else "for handover"
            log.info("created %s %s", pod.metadata.name, where, extra=delegate.identity.log_keys)
            self._holdings.set(reserved, None)
            if reserved.handover:
                delegate.estimate = reserved
            else:
                delegate.assumed = reserved.charge
                reserved.admitted.profile.post_bind(reserved.cycle)
            if footprint(pod) != reserved.admitted.occupant.footprint:
                self._admission.forget(reserved.admitted.key)
        uses = pod.metadata.annotations.get(names.USES, "")
        if uses != delegate.uses and not delegate.gone:
            delegate.uses = uses
            self._copies.keeper.use(delegate.identity, from_mark(pod.metadata.namespace, uses))
        if delegate.observe(pod, from_watch=from_watch):
            owner = delegate.identity
            holding = Holding(owner.link.source, owner.namespace, footprint(pod).requests)
            self._holdings.set(delegate, None if pod.status.finished else holding)
            self._count_handover(delegate)
            self.tell(delegate)
        self._tend(delegate)
        return delegate

    def _mark_gone(self, delegate: Delegate) -> None:
        if not delegate.gone:
            delegate.gone = True
            log.info("its delegate is gone", extra=delegate.identity.log_keys)
            self._holdings.set(delegate, None)
            self._copies.keeper.leave(delegate.identity)
            if delegate.assumed:
                self._snapshot.discharge(delegate.assumed)
                delegate.assumed = None
            self._drop_estimate(delegate)
            self._count_handover(delegate)
            self.tell(delegate)
            self._tend(delegate)

    def _drop_estimate(self, delegate: Delegate) -> None:
        if delegate.estimate:
            delegate.estimate.free_node()
            delegate.estimate = None

    def _count_handover(self, delegate: Delegate) -> None:
        if delegate.template_digest:
            self._handovers.set(delegate.template_digest, delegate.identity, delegate.awaits_node)

    def _tend(self, delegate: Delegate) -> None:
        # One that is gone is remembered until its source has taken in how it ended.
        if delegate.gone and delegate.deletion is not None:
            self.forget(delegate)
        elif not delegate.calling and (request := delegate.next_call()):
            delegate.calling = True
            done = partial(self._tended, delegate, request)
            self._lanes.submit(delegate.identity.link.source, request, done)

    def _tended(self, delegate: Delegate, request: Request, reply: Reply) -> None:
        def resume() -> None:
            delegate.calling = False
            self._tend(delegate)

        if reply.ok and not delegate.gone:
            before = delegate.meta
            self.observe(decode_pod(reply.body), delegate)
            if delegate.next_call() != request or delegate.meta is not before:
                delegate.failures = 0
                return resume()
        elif reply.code == 404 and delegate.deletion is not None:
            self._confirm(delegate, None)
        elif not reply.ok and reply.code not in (404, 409):
            keys = delegate.identity.log_keys
            log.warning("%s %s: %s", request.method, request.path, reply.message, extra=keys)
        # Where the pod is gone, the watch is about to say so, with its last status.
        if not delegate.gone:
            delegate.failures += 1
            self._clock.after(backoff(delegate.failures), resume)

    def tell(self, delegate: Delegate) -> None:
        if delegate.meta and (session := self._sessions.owning(delegate.identity)):
            session.send(delegate.report())
