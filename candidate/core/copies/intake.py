"""Takes in the originals that links send, within each source's limit."""

from berth.api.references import Ref
from berth.clock import Clock
from berth.link.v1 import link_pb2 as wire
from candidate.core.copies.keeper import Keeper
from candidate.core.copies.slots import Slot, Waiter
from candidate.core.copies.writing import Origin
from candidate.core.delegates.anchor import Anchor
from candidate.core.delegates.manifest import Identity
from candidate.core.sources.grants import Grants
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.limits import MAX_ORIGINAL_BYTES, Allowance
from candidate.core.sources.session import Session, Sessions

# What each takes besides its content. It also bounds their number.
_OVERHEAD = 4096
_TOO_MUCH = f"the source's originals exceed the limit of {MAX_ORIGINAL_BYTES // 2**20} MiB"


class Copies:
    def __init__(
        self, clock: Clock, lanes: Lanes, anchor: Anchor, grants: Grants, sessions: Sessions
    ) -> None:
        self._sessions = sessions
        self._following = Sessions()
        self.keeper = Keeper(clock, lanes, anchor, grants, self._following)
        self._bytes = Allowance(MAX_ORIGINAL_BYTES)
        self._held: dict[Session, dict[Ref, Slot]] = {}
        self._overflowed: set[Session] = set()

    def begin(self, session: Session) -> None:
        if session not in self._following:
            self._following.add(session)
            self.keeper.review_routes(session.link)

    def close(self, session: Session) -> None:
        if followed := session in self._following:
            self._following.remove(session)
        self._overflowed.discard(session)
        for ref in list(self._held.get(session, ())):
            self._drop(session, ref)
        self._held.pop(session, None)
        if followed:
            self.keeper.review_routes(session.link)

    def take(self, session: Session, original: wire.Original) -> None:
        link, content = session.link, original.content
        if not (ref := Ref.from_wire(original.name)) or not session.share.covers(ref.namespace):
            return
        slot = self._release(session, ref) or self.keeper.slots.slot(Origin.of_link(link), ref)
        if self._bytes.take(link.source, (link, ref), len(content) + _OVERHEAD):
            slot.originals[link] = content
            self._held.setdefault(session, {})[ref] = slot
        else:
            self._overflowed.add(session)
            warning = wire.Notice(original=ref.to_wire(), reason="NotCopied", message=_TOO_MUCH)
            session.send(wire.CandidateMessage(notice=warning))
        self.keeper.refresh(slot)

    def forget(self, session: Session, name: wire.ObjectName) -> None:
        if ref := Ref.from_wire(name):
            self._drop(session, ref)

    def prepare(self, delegate: Identity, refs: frozenset[Ref], done: Waiter) -> None:
        """Calls `done` once, when the delegate may be created or never will be."""
        session = self._sessions.owning(delegate) if self._overflowed else None
        if session and session in self._overflowed and refs.difference(self._held.get(session, ())):
            return done(_TOO_MUCH)
        self.keeper.use(delegate, refs)
        self.keeper.when_ready(delegate, done)

    def _drop(self, session: Session, ref: Ref) -> None:
        if slot := self._release(session, ref):
            self.keeper.refresh(slot)

    def _release(self, session: Session, ref: Ref) -> Slot | None:
        link = session.link
        if slot := self._held.get(session, {}).pop(ref, None):
            size = len(slot.originals.pop(link)) + _OVERHEAD
            self._bytes.give_back(link.source, (link, ref), size)
        return slot
