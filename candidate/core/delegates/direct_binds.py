"""Keeps a node charged from the commit of a direct offer until the proxy has bound the pod."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from berth.clock import Clock, Timer
from berth.framework.verdicts import Refusal, Retry
from berth.kube.objects import Pod
from berth.link.refusals import to_wire
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.manifest import Identity
from candidate.core.reserving.reserved import Reserved
from candidate.core.sources.session import Session

# The proxy sends no Binding later than 10 s after its Commit, and none lands 15 s after that.
HOLD_SECONDS = 30.0


class Bound(NamedTuple):
    source: str
    at: float


@dataclass(slots=True)
class _Hold:
    reserved: Reserved
    expiry: Timer


class DirectBinds:
    """A hold outlasts its stream, since the Binding may be on its way."""

    def __init__(self, clock: Clock) -> None:
        # By the pod's UID.
        self.holds: dict[str, dict[Identity, _Hold]] = {}
        self.bound: dict[str, Bound] = {}
        self._clock = clock

    def commit(self, session: Session, reserved: Reserved) -> None:
        """Answers with a Clearance: the node to bind to, or a refusal."""
        identity = reserved.identity
        if refusal := reserved.admitted.profile.pre_bind(reserved.cycle):
            reserved.give_up()
            return refuse(session, identity, replace(refusal, retry=Retry.POD_LATER))
        self._end(identity)
        reserved.count_against_source()
        expiry = self._clock.after(HOLD_SECONDS, partial(self._end, identity))
        self.holds.setdefault(identity.uid, {})[identity] = _Hold(reserved, expiry)
        clearance = wire.Clearance(attempt=_attempt(identity), node=reserved.cycle.place)
        session.send(wire.CandidateMessage(clearance=clearance))

    def release(self, session: Session, attempt: wire.Attempt) -> None:
        for identity in list(self.holds.get(attempt.pod_uid, ())):
            if (identity.link, identity.attempt) == (session.link, attempt.number):
                self._end(identity)

    def pod_changed(self, pod: Pod) -> None:
        """Call it once the pod itself is charged."""
        if pod.spec.node_name:
            for identity in list(self.holds.get(pod.metadata.uid, ())):
                self._end(identity, bound_to=pod.spec.node_name)

    def pod_removed(self, uid: str) -> None:
        self.bound.pop(uid, None)
        for identity in list(self.holds.get(uid, ())):
            self._end(identity)

    def _end(self, identity: Identity, bound_to: str = "") -> None:
        holds = self.holds.get(identity.uid, {})
        if hold := holds.pop(identity, None):
            if not holds:
                del self.holds[identity.uid]
            hold.expiry.cancel()
            if hold.reserved.cycle.place == bound_to:
                self.bound[identity.uid] = Bound(identity.link.source, self._clock.now())
                hold.reserved.fulfil()
            else:
                hold.reserved.give_up()


def refuse(session: Session, identity: Identity, refusal: Refusal) -> None:
    clearance = wire.Clearance(attempt=_attempt(identity), refusal=to_wire(refusal))
    session.send(wire.CandidateMessage(clearance=clearance))


def _attempt(identity: Identity) -> wire.Attempt:
    return wire.Attempt(pod_uid=identity.uid, number=identity.attempt)
