"""Creates a committed pod's delegate, or makes sure that it never will exist and says so."""

import logging
from dataclasses import replace
from functools import partial

from berth.api import names
from berth.clock import Clock
from berth.framework.verdicts import Refusal, Retry
from berth.kube.calls import Reply, Request
from berth.kube.objects import Pod, decode_pod
from candidate.core.copies.intake import Copies
from candidate.core.delegates import lookup
from candidate.core.delegates.delegate import Delegate, absence
from candidate.core.delegates.ledger import Ledger
from candidate.core.delegates.manifest import delegate_manifest, pin
from candidate.core.reserving.admission import Admission, api_refusal
from candidate.core.reserving.reserved import Reserved
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.session import Sessions

log = logging.getLogger(__name__)


class Creator:
    """A create ends when the ledger sees the pod, whoever shows it, or in `_never_created`."""

    def __init__(
        self,
        clock: Clock,
        lanes: Lanes,
        admission: Admission,
        sessions: Sessions,
        copies: Copies,
        ledger: Ledger,
    ) -> None:
        self._clock = clock
        self._lanes = lanes
        self._admission = admission
        self._sessions = sessions
        self._copies = copies
        self._ledger = ledger

    def create(self, reserved: Reserved, anchor_uid: str) -> None:
        identity, admitted, cycle = reserved.identity, reserved.admitted, reserved.cycle
        if known := self._ledger.find(identity.link, identity.uid, identity.attempt):
            reserved.give_up()
            return self._ledger.tell(known)
        delegate = self._ledger.add(identity)
        delegate.creating = reserved
        node = "" if reserved.handover else cycle.place
        cycle.manifest = delegate_manifest(admitted.offered, identity, node, anchor_uid)
        if reserved.handover:
            marks = {names.HANDOVER_REASON: reserved.handover, names.TEMPLATE: admitted.digest}
            cycle.manifest["metadata"]["annotations"] |= marks
        if reserved.pinned:
            pin(cycle.manifest, cycle.place)
        request = admitted.profile.pre_bind(cycle) or admitted.profile.bind(cycle)
        if isinstance(request, Refusal):
            return self._never_created(delegate, replace(request, retry=Retry.POD_LATER))
        reserved.count_against_source()
        request = replace(request, fenced=True)
        # Meanwhile the delegate is known, so no Inquiry is told that it is absent.
        send = partial(self._send_create, delegate, request)
        self._copies.prepare(identity, admitted.offered.uses, send)

    def _send_create(self, delegate: Delegate, request: Request, problem: str) -> None:
        if problem:
            return self._never_created(delegate, Refusal(problem, Retry.TEMPLATE_LATER))
        if delegate.creating:
            done = partial(self._created, delegate)
            self._lanes.submit(delegate.identity.link.source, request, done)

    def _created(self, delegate: Delegate, reply: Reply) -> None:
        if reply.ok and delegate.creating:
            self._ledger.observe(decode_pod(reply.body), delegate)
        elif reply.changed_nothing:
            self._never_created(delegate, api_refusal(reply))
        elif delegate.creating:
            keys = delegate.identity.log_keys
            log.warning("creating its delegate: %s; waiting to see", reply.message, extra=keys)

            def conclude(pod: Pod | None) -> None:
                if pod:
                    self._ledger.observe(pod)
                self._never_created(delegate, api_refusal(reply))

            read = partial(lookup.look_up, self._clock, self._lanes, delegate.identity, conclude)
            self._clock.after(lookup.CREATE_DEADLINE, read)

    def _never_created(self, delegate: Delegate, refusal: Refusal) -> None:
        """Does nothing if the delegate has been seen."""
        if reserved := delegate.creating:
            delegate.creating = None
            self._ledger.observer.created("failed")
            log.info("no delegate: %s", refusal.reason, extra=delegate.identity.log_keys)
            reserved.give_up()
            self._copies.keeper.leave(delegate.identity)
            self._admission.forget(reserved.admitted.key)
            self._ledger.forget(delegate)
            if session := self._sessions.owning(delegate.identity):
                session.send(absence(delegate.identity, refusal))
