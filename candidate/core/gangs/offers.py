"""Collects a gang's offers, and answers them as one.

All are reserved within one call or none is, so rivals never hold a part each.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from berth.api.wishes import MAX_GANG_SIZE
from berth.framework.verdicts import Refusal, Retry
from berth.link.refusals import from_wire, to_wire
from berth.link.v1 import link_pb2 as wire
from candidate.core.gangs.fitting import GangFitter, Member
from candidate.core.gangs.waitlist import GangKey, GangWaitlist
from candidate.core.reserving.reservations import OpenOffer, Party, Reservations
from candidate.core.sources.session import Session


@dataclass(eq=False)
class _Try:
    """It lasts as long as any of its offers is open."""

    key: GangKey
    number: int
    size: int
    started: bool
    offers: dict[OpenOffer, wire.Reservation | None] = field(default_factory=dict)
    uids: set[str] = field(default_factory=set)
    admitted: int = 0
    permitted: int = 0
    over: bool = False


class Gangs:
    def __init__(
        self, reservations: Reservations, fitter: GangFitter, waitlist: GangWaitlist
    ) -> None:
        self.waitlist = waitlist
        self._reservations = reservations
        self._fitter = fitter
        self._tries: dict[GangKey, _Try] = {}
        # A try's offers come one after another, and go on coming after a refusal.
        self._arriving: dict[Session, _Try] = {}

    def offer(self, session: Session, part: wire.GangOffer, anchor_uid: str, busy: str) -> None:
        key, try_ = (session, part.gang), self._arriving.get(session)
        if not try_ or (try_.key, try_.number) != (key, part.number):
            self._abandon(self._tries.get(key))
            try_ = _Try(key, part.number, part.members, part.started)
            self._arriving[session] = self._tries[key] = try_
            if not 0 < try_.size <= MAX_GANG_SIZE:
                self._refuse(try_, Refusal(f"a gang has 1 to {MAX_GANG_SIZE} members"))
        uid = part.offer.attempt.pod_uid
        if not try_.over and len(try_.uids) < try_.size and uid not in try_.uids:
            try_.uids.add(uid)
            party = Party(
                lambda entry: try_.offers.setdefault(entry),
                partial(self._admitted, try_),
                partial(self._answered, try_),
                partial(self._ended, try_),
            )
            self._reservations.offer(session, part.offer, anchor_uid, busy, party)

    def forget(self, session: Session, gang: int) -> None:
        self._abandon(self._tries.get((session, gang)))
        self.waitlist.forget((session, gang))

    def close(self, session: Session) -> None:
        self._arriving.pop(session, None)
        for key in [key for key in self._tries if key[0] is session]:
            self._abandon(self._tries[key])
        self.waitlist.close(session)

    def _admitted(self, try_: _Try) -> None:
        try_.admitted += 1
        if try_.over or try_.admitted < try_.size:
            return
        entries = list(try_.offers)
        members = [Member(e.identity, e.admitted, e.avoid) for e in entries if e.admitted]
        outcome = self._fitter.reserve(members, self.waitlist.terms(try_.key, try_.started))
        if isinstance(outcome, Refusal):
            # No change that the waitlist sees would end a handover that admission calls for.
            listed = outcome.retry is Retry.ON_ROOM and not any(
                m.admitted.handover for m in members
            )
            listed = listed and self.waitlist.add(try_.key, members, try_.started)
            return self._refuse(try_, outcome, listed=listed)
        for entry, reserved in zip(entries, outcome, strict=True):
            entry.reserved = reserved
        for entry in entries:
            if not try_.over:
                self._reservations.hold(entry)

    def _answered(self, try_: _Try, entry: OpenOffer, answer: wire.Answer) -> None:
        if try_.over:
            return
        if not answer.HasField("reservation"):
            del try_.offers[entry]
            refusal = from_wire(answer.refusal)
            reason = f"member {entry.identity.pod_name}: {refusal.reason}"
            return self._refuse(try_, replace(refusal, reason=reason))
        try_.offers[entry] = answer.reservation
        try_.permitted += 1
        if try_.permitted == try_.size:
            held = [each for each in try_.offers.values() if each is not None]
            self._send(try_, wire.GangAnswer(reservations=held, pre_bind_wait=str(entry.wait)))

    def _ended(self, try_: _Try, entry: OpenOffer) -> None:
        try_.offers.pop(entry, None)
        if not try_.over and try_.permitted < try_.size:
            self._refuse(try_, Refusal("an offer was withdrawn"))
        elif not try_.over and len(try_.offers) == try_.size - 1:
            # The verdict has come, and the pre-bind wait must not end between two commits.
            for other in try_.offers:
                self._reservations.prolong(other)
        if not try_.offers and self._tries.get(try_.key) is try_:
            del self._tries[try_.key]

    def _refuse(self, try_: _Try, refusal: Refusal, *, listed: bool = False) -> None:
        self._abandon(try_)
        if not listed:
            self.waitlist.forget(try_.key)
            refusal = replace(refusal, retry=Retry.TEMPLATE_LATER)
        self._send(try_, wire.GangAnswer(refusal=to_wire(refusal)))

    def _abandon(self, try_: _Try | None) -> None:
        if try_:
            try_.over = True
            self._tries.pop(try_.key, None)
            for entry in list(try_.offers):
                self._reservations.withdraw(entry)

    def _send(self, try_: _Try, answer: wire.GangAnswer) -> None:
        session, answer.gang = try_.key
        answer.number = try_.number
        session.send(wire.CandidateMessage(gang_answer=answer))
