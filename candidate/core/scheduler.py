"""The candidate as its proxies see it: opens sessions, and routes their messages."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from berth.api.names import CLUSTER_SELF, NAMESPACE_SELF
from berth.api.references import Followed
from berth.api.shares import Share
from berth.clock import Clock
from berth.framework.assembly import ProfilePlan
from berth.framework.dra import DraManager, LiveDra
from berth.framework.permits import WaitingRoom
from berth.framework.plugin import Handle
from berth.kube.backlog import Backlog
from berth.kube.calls import Api
from berth.kube.events import EventRecorder
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION, SHARED_VERSION
from berth.settings.waits import Wait
from candidate.core.copies.intake import Copies
from candidate.core.delegates import direct_binds
from candidate.core.delegates.absentees import Absentees
from candidate.core.delegates.amendments import Amendments
from candidate.core.delegates.anchor import Anchor
from candidate.core.delegates.creating import Creator
from candidate.core.delegates.delegate import absence
from candidate.core.delegates.inquiries import Inquiries
from candidate.core.delegates.ledger import Ledger
from candidate.core.delegates.manifest import Identity, LinkId
from candidate.core.gangs.fitting import GangFitter
from candidate.core.gangs.offers import Gangs
from candidate.core.gangs.waitlist import GangWaitlist
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.observer import Observer
from candidate.core.reserving.admission import Admission
from candidate.core.reserving.fitting import Fitter
from candidate.core.reserving.reservations import Reservations
from candidate.core.reserving.reserved import Handovers, Reserved
from candidate.core.reserving.waitlist import Waitlist
from candidate.core.sources.access import Access
from candidate.core.sources.grants import Grants
from candidate.core.sources.holdings import Holdings
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.limits import MAX_STREAMS, oversized
from candidate.core.sources.session import EndCode, Session, SessionId, Sessions, StreamRefusedError

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 5.0


@dataclass(frozen=True)
class Settings:
    cluster_name: str
    namespace: str
    plans: Sequence[ProfilePlan]
    # By profile name.
    pre_bind_waits: Mapping[str, Wait]
    scenarios: bool = False


class CandidateScheduler:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        api: Api,
        cluster_uid: str,
        process_id: str,
        dra: DraManager | None = None,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._api = api
        self._cluster_uid = cluster_uid
        self._session_ids = ((process_id, str(number)) for number in itertools.count(1))
        self._lanes = Lanes(api)
        self._sessions = Sessions()
        self._capacity = wire.Capacity()

        # False while the first lists are read.
        self.serving = True
        # Set if this candidate takes part in scenarios.
        self.on_catch_up: Callable[[Session, int], None] | None = None
        self.anchor = Anchor()
        self.anchor.on_change = self._anchor_changed
        self.snapshot = Snapshot()
        self.grants = Grants(settings.namespace)
        self.grants.on_change = self._grants_changed
        backlog, waiting = Backlog(clock, api), WaitingRoom(clock)
        dra = dra or LiveDra(self.snapshot.objects)
        self.profiles = {}
        for plan in settings.plans:
            events = EventRecorder(plan.name, clock, api, backlog)
            profile = plan.build(Handle(self.snapshot, api, events, waiting, dra))
            self.profiles[plan.name] = (profile, settings.pre_bind_waits[plan.name])
        admission = Admission(clock, self._lanes, self.snapshot)
        handovers = Handovers(self.snapshot)
        self.holdings = Holdings(self.snapshot, self.grants, self._sessions.by_link.keys())
        self.fitter = fitter = Fitter(self.snapshot, handovers, self.holdings)
        self._waitlist = Waitlist(clock, self.snapshot, fitter)
        self._reservations = Reservations(
            clock, fitter, self.grants, admission, self._waitlist, self.profiles
        )
        self.copies = Copies(clock, self._lanes, self.anchor, self.grants, self._sessions)
        self.ledger = Ledger(
            clock,
            self._lanes,
            self.snapshot,
            admission,
            handovers,
            self.holdings,
            self._sessions,
            self.copies,
        )
        self._creator = Creator(
            clock, self._lanes, admission, self._sessions, self.copies, self.ledger
        )
        self._inquiries = Inquiries(clock, self._lanes, self.anchor, self.ledger)
        self._amendments = Amendments(self._lanes, self.grants, self.holdings, self.ledger)
        packer = GangFitter(self.snapshot, fitter, self.holdings)
        waiting_gangs = GangWaitlist(clock, self.snapshot, fitter, packer, self.grants, self.ledger)
        self._waitlist.on_change = waiting_gangs.note_change
        self._gangs = Gangs(self._reservations, packer, waiting_gangs)
        self.access = Access(self._sessions, self.ledger, self.grants)
        self._absentees = Absentees(clock, api, self.anchor, self.grants, self.ledger)
        clock.after(_REVIEW_SECONDS, self._keep_reviewing)

    def open(
        self,
        source: str,
        hello: wire.Hello,
        send: Callable[[wire.CandidateMessage], None],
        end: Callable[[EndCode, str], None],
    ) -> Session:
        """`source` is the authenticated name. Raises StreamRefusedError."""
        if reason := self.grants.why_unknown(source):
            raise StreamRefusedError("PERMISSION_DENIED", reason)
        if hello.protocol_version != (SHARED_VERSION if hello.share else PROTOCOL_VERSION):
            raise StreamRefusedError(
                "FAILED_PRECONDITION",
                f"the candidate speaks protocol {PROTOCOL_VERSION}, not {hello.protocol_version}",
            )
        link = LinkId(source, f"{hello.cluster_uid}/{hello.target}")
        if not hello.cluster_uid or not hello.target or len(link.route) > 256:
            raise StreamRefusedError(
                "FAILED_PRECONDITION", "Hello must name a cluster and a target"
            )
        try:
            share = Share.parse(hello.share or "*")
        except ValueError as error:
            raise StreamRefusedError("FAILED_PRECONDITION", f"Hello's share: {error}") from None
        rivals = self._sessions.overlapping(link, share)
        if any(rival.epoch > hello.epoch for rival in rivals):
            raise StreamRefusedError("ABORTED", "a newer proxy serves this link")
        for older in rivals:
            self._end(older, "ABORTED", "a newer stream serves this link")
        if sum(other.link.source == source for other in self._sessions) >= MAX_STREAMS:
            raise StreamRefusedError("RESOURCE_EXHAUSTED", f"the source has {MAX_STREAMS} streams")

        self.report_capacity()
        name = SessionId(*next(self._session_ids), self.anchor.era(source))
        session = Session(link, name, hello.epoch, self._clock.now(), send, end, share)
        self._sessions.add(session)
        welcome = wire.Welcome(
            cluster_name=self._settings.cluster_name,
            ledger=f"{self._cluster_uid}/{source}",
            session=str(name),
            follows=True,
            gangs=True,
            same_cluster=hello.cluster_uid == self._cluster_uid,
            tunnels=True,
            scenarios=self.on_catch_up is not None,
        )
        send(wire.CandidateMessage(welcome=welcome))
        for report in self.ledger.inventory(session):
            send(report)
        send(wire.CandidateMessage(inventory_end=wire.InventoryEnd()))
        send(wire.CandidateMessage(capacity=self._capacity))
        log.info("source %r connected from cluster %r", source, hello.cluster_name[:100])
        return session

    def close(self, session: Session) -> None:
        if session in self._sessions:
            self._sessions.remove(session)
            self._gangs.close(session)
            self._reservations.close(session)
            self._waitlist.close(session)
            self.copies.close(session)
            log.info("source %r disconnected", session.link.source)

    def receive(self, session: Session, message: wire.ProxyMessage) -> None:
        if session not in self._sessions:
            return
        match message.WhichOneof("kind"):
            case "offer" | "inquiry" as kind if oversized(getattr(message, kind)):
                self._end(session, "RESOURCE_EXHAUSTED", f"a name in an {kind} is too long")
            case "offer":
                obstacle = self._obstacle(session.link, message.offer)
                self._reservations.offer(session, message.offer, self.anchor.uid, obstacle)
            case "release":
                self._reservations.release(session, message.release)
                if self.ledger.direct.holds:
                    self.ledger.direct.release(session, message.release)
            case "commit":
                self._commit(session, message.commit)
            case "inquiry":
                # Whatever the answer, no later Commit may undo it.
                self._reservations.release(session, message.inquiry.attempt)
                self._inquiries.take(session, message.inquiry)
            case "settle":
                self.ledger.settle(session.link, message.settle)
            case "withdrawal":
                self.ledger.withdraw(session.link, message.withdrawal)
            case "deletion":
                self.ledger.delete(session.link, message.deletion)
            case "forget_template":
                self._waitlist.forget(session, message.forget_template)
            case "gang_offer" if oversized(message.gang_offer.offer):
                self._end(session, "RESOURCE_EXHAUSTED", "a name in an offer is too long")
            case "gang_offer":
                obstacle = self._obstacle(session.link, message.gang_offer.offer)
                self._gangs.offer(session, message.gang_offer, self.anchor.uid, obstacle)
            case "forget_gang":
                self._gangs.forget(session, message.forget_gang)
            case "original":
                self.copies.take(session, message.original)
            case "forget_original":
                self.copies.forget(session, message.forget_original)
            case "following":
                self.copies.begin(session)
            case "amendment":
                self._amendments.take(session, message.amendment)
            case "catch_up" if self.on_catch_up:
                self.on_catch_up(session, message.catch_up)

    def announce_room(self, *, capacity: bool = True) -> None:
        """Without the pause that spaces out rechecks."""
        self._waitlist.hurry()
        self._gangs.waitlist.hurry()
        if capacity:
            self.report_capacity()

    def session_of(self, pod: Identity) -> Session | None:
        return self._sessions.owning(pod)

    def observe_with(self, observer: Observer) -> None:
        self._reservations.observer = self.ledger.observer = observer

    def links_by_source(self) -> Counter[str]:
        return Counter(session.link.source for session in self._sessions)

    def reservations_by_source(self) -> Counter[str]:
        return self._reservations.by_source()

    def pods_in_hand(self) -> int:
        return self._api.pending

    def _commit(self, session: Session, attempt: wire.Attempt) -> None:
        outcome = self._reservations.use(session, attempt)
        if isinstance(outcome, Reserved):
            if outcome.admitted.key.direct:
                return self.ledger.direct.commit(session, outcome)
            self._creator.create(outcome, self.anchor.uid)
        elif outcome:
            entry, refusal = outcome
            if entry.terms.direct:
                return direct_binds.refuse(session, entry.identity, refusal)
            session.send(absence(entry.identity, refusal))

    def _obstacle(self, link: LinkId, offer: wire.Offer) -> str:
        if offer.direct:
            at_home = link.route.startswith(f"{self._cluster_uid}/")
            return "" if at_home else "a direct offer must come from this cluster"
        if link.source in (CLUSTER_SELF, NAMESPACE_SELF):
            return "a `self` link makes no delegates"
        if not self.anchor.uid:
            return "the Anchor that owns delegates is missing or being deleted"
        return "the API server is behind" if self._lanes.behind(link.source) else ""

    def _end(self, session: Session, code: EndCode, reason: str) -> None:
        self.close(session)
        session.end(code, reason)

    def _grants_changed(self) -> None:
        for session in self._sessions:
            if reason := self.grants.why_unknown(session.link.source):
                self._end(session, "PERMISSION_DENIED", reason)
        self._waitlist.wake_all()
        self._gangs.waitlist.wake_all()
        self.copies.keeper.doubt(*Followed)

    def _anchor_changed(self) -> None:
        for session in self._sessions:
            if session.id.era != self.anchor.era(session.link.source):
                self._end(session, "ABORTED", "the Anchor has changed")

    def _keep_reviewing(self) -> None:
        self.report_capacity()
        if self.serving:
            self._absentees.review(self._sessions)
        self._clock.after(_REVIEW_SECONDS, self._keep_reviewing)

    def report_capacity(self) -> None:
        allocatable, free = self.snapshot.totals()
        nodes = int(self.snapshot.present.sum())
        capacity = wire.Capacity(nodes=nodes, allocatable=allocatable, free=free)
        if capacity != self._capacity:
            self._capacity = capacity
            for session in self._sessions:
                session.send(wire.CandidateMessage(capacity=capacity))
