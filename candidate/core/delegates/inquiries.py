"""Gives a proxy the definite word on an attempt whose outcome it does not know."""

from functools import partial

from berth.clock import Clock
from berth.framework.verdicts import Refusal, Retry
from berth.kube.objects import Pod
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates import lookup
from candidate.core.delegates.anchor import Anchor
from candidate.core.delegates.delegate import absence, forgotten
from candidate.core.delegates.ledger import Ledger
from candidate.core.delegates.manifest import Identity
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.limits import MAX_INQUIRIES, Allowance
from candidate.core.sources.session import Session, SessionId


class Inquiries:
    def __init__(self, clock: Clock, lanes: Lanes, anchor: Anchor, ledger: Ledger) -> None:
        self._clock = clock
        self._lanes = lanes
        self._anchor = anchor
        self._ledger = ledger
        self._open = Allowance(MAX_INQUIRIES)

    def take(self, session: Session, inquiry: wire.Inquiry) -> None:
        uid, number = inquiry.attempt.pod_uid, inquiry.attempt.number
        if known := self._ledger.find(session.link, uid, number):
            return self._ledger.tell(known)
        identity = Identity(session.link, uid, number, inquiry.namespace, inquiry.pod_name)
        key, asked_in = (session, identity), SessionId.parse(inquiry.session)
        # Past the limit it goes unanswered, and the proxy asks again.
        if key in self._open or not self._open.take(session.link.source, key):
            return
        foreign = asked_in.process not in ("", session.id.process)

        def answer(pod: Pod | None) -> None:
            self._open.give_back(session.link.source, key)
            if pod:
                self._ledger.observe(pod)
            # Number 0 is from a proxy that does not know the attempt, so any delegate answers it.
            if not self._ledger.find(session.link, uid, number) and not (pod and number == 0):
                none = Refusal("it has no such pod", Retry.POD_LATER)
                in_doubt = self._anchor.may_have_let_go(identity, asked_in.era)
                session.send(forgotten(identity) if in_doubt else absence(identity, none))

        # This process knows of every create that it sent. Another's may still be on its way.
        delay = session.opened_at + lookup.CREATE_DEADLINE - self._clock.now() if foreign else 0
        read = partial(lookup.look_up, self._clock, self._lanes, identity, answer)
        self._clock.after(max(0.0, delay), read)
