"""Answers offers, and holds each reserved node until the verdict or the pre-bind wait's end."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from berth.api.names import DEFAULT_SCHEDULER, DNS_LABEL
from berth.clock import Clock, Timer
from berth.framework.profile import Profile
from berth.framework.verdicts import Refusal, Retry
from berth.kube.objects import Json
from berth.link.refusals import to_wire
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait, pre_bind_wait, wait_from
from candidate.core.delegates.manifest import Identity
from candidate.core.observer import AnswerResult, Observer
from candidate.core.reserving.admission import Admission, Admitted, TemplateKey, Verdict
from candidate.core.reserving.fitting import Fitter, NoPlace, Terms
from candidate.core.reserving.reserved import Reserved
from candidate.core.reserving.waitlist import Waiter, Waitlist
from candidate.core.sources.grants import Grants
from candidate.core.sources.limits import MAX_KEPT_BYTES, MAX_OPEN_OFFERS, Allowance
from candidate.core.sources.session import Session

log = logging.getLogger(__name__)

_TOO_MANY = "too many of the source's offers are open"
# An expired offer is kept this long, to give a late commit its reason.
EXPIRED_SECONDS = 60.0
_NAMESPACE = re.compile(DNS_LABEL)


class Party(NamedTuple):
    """Decides for a gang's offer, and hears all that becomes of it."""

    opened: Callable[["OpenOffer"], object]
    admitted: Callable[[], None]
    answered: Callable[["OpenOffer", wire.Answer], None]
    ended: Callable[["OpenOffer"], None]


@dataclass(slots=True, eq=False)
class OpenOffer:
    """An offer that is being admitted, waits for a permit, is reserved, or has expired."""

    session: Session
    identity: Identity
    template_id: int
    terms: Terms
    avoid: tuple[str, ...]
    wait: Wait
    offered_at: float
    party: Party | None
    answered: bool = False
    # These two are set while they count against the source's allowances.
    counted: bool = False
    admitted: Admitted | None = None
    reserved: Reserved | None = None
    expiry: Timer | None = None


class Reservations:
    def __init__(
        self,
        clock: Clock,
        fitter: Fitter,
        grants: Grants,
        admission: Admission,
        waitlist: Waitlist,
        profiles: Mapping[str, tuple[Profile, Wait]],
    ) -> None:
        self.observer = Observer()
        self._clock = clock
        self._fitter = fitter
        self._grants = grants
        self._admission = admission
        self._waitlist = waitlist
        self._profiles = profiles
        self._first_profile = next(iter(profiles.values()))
        self._open: dict[Session, dict[str, OpenOffer]] = {}
        self._places = Allowance(MAX_OPEN_OFFERS)
        self._bytes = Allowance(MAX_KEPT_BYTES)

    def offer(
        self,
        session: Session,
        offer: wire.Offer,
        anchor_uid: str,
        busy: str = "",
        party: Party | None = None,
    ) -> None:
        """`busy` is why no offer can be taken just now."""
        uid, namespace = offer.attempt.pod_uid, offer.namespace
        offers = self._open.setdefault(session, {})
        if earlier := offers.get(uid):
            self.withdraw(earlier)
        profile, default_wait = self._profiles.get(offer.profile, self._first_profile)
        grant = self._grants.find(session.link.source, namespace)
        pod_wait = wait_from(max(0.0, offer.pre_bind_wait_seconds), "the pod's annotation")
        entry = offers[uid] = OpenOffer(
            session,
            Identity(session.link, uid, offer.attempt.number, namespace, offer.pod_name),
            offer.template_id,
            Terms(offer.scale_up and not offer.direct, offer.standing, direct=offer.direct),
            tuple(offer.avoid_nodes),
            pre_bind_wait(pod_wait, grant.pre_bind_wait if grant else None, default_wait),
            self._clock.now(),
            party,
        )
        if party:
            party.opened(entry)
        entry.counted = self._places.take(session.link.source, entry)
        if not grant or not _NAMESPACE.match(namespace):
            self._refuse(entry, Refusal(self._grants.why_not(session.link.source, namespace)))
        elif busy or not entry.counted:
            self._refuse(entry, Refusal(busy or _TOO_MANY, Retry.TEMPLATE_LATER))
        else:
            scheduler = offer.handover_to or (DEFAULT_SCHEDULER if grant.always_handover else "")
            key = TemplateKey(
                session.link.source,
                namespace,
                profile.name,
                scheduler,
                offer.template,
                grant.follow.kinds,
                offer.direct,
            )
            self._admission.check(
                key, entry.identity, profile, anchor_uid, partial(self._reserve, entry)
            )

    def by_source(self) -> Counter[str]:
        entries = (entry for offers in self._open.values() for entry in offers.values())
        return Counter(entry.session.link.source for entry in entries if entry.reserved)

    def release(self, session: Session, attempt: wire.Attempt) -> None:
        if entry := self._find(session, attempt):
            self.withdraw(entry)

    def close(self, session: Session) -> None:
        for entry in list(self._open.get(session, {}).values()):
            self._end(entry)
        self._open.pop(session, None)

    def use(
        self, session: Session, attempt: wire.Attempt
    ) -> Reserved | tuple[OpenOffer, Refusal] | None:
        """Hands the reservation to the caller if it still stands. None if there never was one."""
        entry = self._find(session, attempt)
        if not entry or not entry.answered:
            return None
        identity, reserved = entry.identity, entry.reserved
        refusal = None
        if not reserved:
            reason = f"the reservation ended before the commit (pre-bind wait {entry.wait})"
            refusal = Refusal(reason, Retry.TEMPLATE_LATER)
        elif not self._grants.find(session.link.source, identity.namespace):
            reason = self._grants.why_not(session.link.source, identity.namespace)
            refusal = Refusal(reason, Retry.TEMPLATE_LATER)
        elif not (refusal := self._fitter.confirm(reserved)):
            entry.reserved = None
        self._end(entry)
        return (entry, refusal) if refusal else reserved

    def _reserve(self, entry: OpenOffer, verdict: Verdict) -> None:
        if entry.answered:
            return
        if isinstance(verdict, Refusal):
            return self._refuse(entry, verdict)
        if not self._bytes.take(*verdict.claim):
            return self._refuse(entry, Refusal(_TOO_MANY, Retry.TEMPLATE_LATER))
        entry.admitted = verdict
        if entry.party:
            return entry.party.admitted()
        reserved = self._fitter.reserve(entry.identity, verdict, entry.terms, entry.avoid)
        if isinstance(reserved, NoPlace):
            return self._refuse(
                entry,
                reserved.refusal,
                Waiter(verdict, entry.terms, reserved.wakes_on, reserved.lacks),
            )
        entry.reserved = reserved
        self.hold(entry)

    def hold(self, entry: OpenOffer) -> None:
        """Answers with its reservation, once the plugins permit it."""
        reserved = entry.reserved
        assert reserved
        entry.expiry = self._clock.after(entry.wait.seconds, partial(self._expire, entry))
        reservation = {
            "node": reserved.cycle.place,
            "score": reserved.score,
            "handover": reserved.handover,
            "prospect": int(reserved.prospect),
        }
        if reserved.charge:
            approved = partial(self._approved, entry, reservation)
            reserved.admitted.profile.approve(reserved.cycle, approved)
        else:
            self._approved(entry, reservation, None)

    def prolong(self, entry: OpenOffer) -> None:
        if entry.reserved and entry.expiry:
            entry.expiry.cancel()
            entry.expiry = self._clock.after(entry.wait.seconds, partial(self._expire, entry))

    def _approved(self, entry: OpenOffer, held: Json, refusal: Refusal | None) -> None:
        if refusal:
            return self._refuse(entry, replace(refusal, retry=Retry.POD_LATER))
        if log.isEnabledFor(logging.DEBUG):
            log.debug("reserved %s for %s", held["node"], entry.wait, extra=entry.identity.log_keys)
        self._answer(entry, "handover" if held["handover"] else "reserved", reservation=held)

    def _expire(self, entry: OpenOffer) -> None:
        self.observer.expired()
        log.info(
            "no verdict from %s within the pre-bind wait (%s); its node is free again",
            entry.identity.link.source,
            entry.wait,
            extra=entry.identity.log_keys,
        )
        if entry.answered:
            self._free_node(entry)
            entry.expiry = self._clock.after(EXPIRED_SECONDS, partial(self._end, entry))
        else:
            reason = f"not permitted within the pre-bind wait ({entry.wait})"
            self._refuse(entry, Refusal(reason, Retry.POD_LATER))

    def withdraw(self, entry: OpenOffer) -> None:
        if entry.answered:
            self._end(entry)
        else:
            self._refuse(entry, Refusal("the offer was withdrawn", Retry.POD_LATER))

    def _refuse(self, entry: OpenOffer, refusal: Refusal, waiter: Waiter | None = None) -> None:
        if refusal.retry is Retry.ON_ROOM and (
            entry.party or not self._waitlist.add(entry.session, entry.template_id, waiter)
        ):
            refusal = replace(refusal, retry=Retry.TEMPLATE_LATER)
        self._answer(entry, "refused", refusal=to_wire(refusal))
        self._end(entry)

    def _answer(self, entry: OpenOffer, result: AnswerResult, **fields: object) -> None:
        entry.answered = True
        attempt = {"pod_uid": entry.identity.uid, "number": entry.identity.attempt}
        fields.update(attempt=attempt, template_id=entry.template_id, pre_bind_wait=str(entry.wait))
        message = wire.CandidateMessage(answer=fields)
        self.observer.answered(result, self._clock.now() - entry.offered_at)
        if entry.party:
            return entry.party.answered(entry, message.answer)
        entry.session.send(message)

    def _find(self, session: Session, attempt: wire.Attempt) -> OpenOffer | None:
        entry = self._open.get(session, {}).get(attempt.pod_uid)
        return entry if entry and entry.identity.attempt == attempt.number else None

    def _end(self, entry: OpenOffer) -> None:
        entry.answered = True
        del self._open[entry.session][entry.identity.uid]
        if entry.counted:
            self._places.give_back(entry.session.link.source, entry)
        self._free_node(entry)
        if entry.party:
            entry.party.ended(entry)

    def _free_node(self, entry: OpenOffer) -> None:
        if entry.expiry:
            entry.expiry.cancel()
        if entry.admitted:
            self._bytes.give_back(*entry.admitted.claim)
            entry.admitted = None
        if entry.reserved:
            entry.reserved.give_up()
            entry.reserved = None
