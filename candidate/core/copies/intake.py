"""Takes in the originals that links send, within each source's limit."""

from berth.api.references import Ref
from berth.clock import Clock
from berth.link.v1 import link_pb2 as wire
from candidate.core.anchor import Anchor
from candidate.core.copies.keeper import Keeper
from candidate.core.copies.slots import Slot, Waiter
from candidate.core.copies.writing import Origin
from candidate.core.grants import Grants
from candidate.core.limits import MAX_ORIGINAL_BYTES, Allowance, Lanes
from candidate.core.manifest import Identity, LinkId
from candidate.core.session import Session

# What each takes besides its content. It also bounds their number.
_OVERHEAD = 4096
_TOO_MUCH = f"the source's originals exceed the limit of {MAX_ORIGINAL_BYTES // 2**20} MiB"


class Copies:
    def __init__(self, clock: Clock, lanes: Lanes, anchor: Anchor, grants: Grants) -> None:
        self._following: dict[LinkId, Session] = {}
        self.keeper = Keeper(clock, lanes, anchor, grants, self._following)
        self._bytes = Allowance(MAX_ORIGINAL_BYTES)
        self._held: dict[LinkId, dict[Ref, Slot]] = {}
        self._overflowed: set[LinkId] = set()

    def begin(self, session: Session) -> None:
        if session.link not in self._following:
            self._following[session.link] = session
            self.keeper.review_routes(session.link)

    def close(self, link: LinkId) -> None:
        followed = self._following.pop(link, None)
        self._overflowed.discard(link)
        for ref in list(self._held.get(link, ())):
            self._drop(link, ref)
        self._held.pop(link, None)
        if followed:
            self.keeper.review_routes(link)

    def take(self, session: Session, original: wire.Original) -> None:
        link, content = session.link, original.content
        if not (ref := Ref.from_wire(original.name)):
            return
        slot = self._release(link, ref) or self.keeper.slots.slot(Origin.of_link(link), ref)
        if self._bytes.take(link.source, (link, ref), len(content) + _OVERHEAD):
            slot.originals[link] = content
            self._held.setdefault(link, {})[ref] = slot
        else:
            self._overflowed.add(link)
            warning = wire.Notice(original=ref.to_wire(), reason="NotCopied", message=_TOO_MUCH)
            session.send(wire.CandidateMessage(notice=warning))
        self.keeper.refresh(slot)

    def forget(self, link: LinkId, name: wire.ObjectName) -> None:
        if ref := Ref.from_wire(name):
            self._drop(link, ref)

    def prepare(self, delegate: Identity, refs: frozenset[Ref], done: Waiter) -> None:
        """Calls `done` once, when the delegate may be created or never will be."""
        if delegate.link in self._overflowed and refs.difference(self._held.get(delegate.link, ())):
            return done(_TOO_MUCH)
        self.keeper.use(delegate, refs)
        self.keeper.when_ready(delegate, done)

    def _drop(self, link: LinkId, ref: Ref) -> None:
        if slot := self._release(link, ref):
            self.keeper.refresh(slot)

    def _release(self, link: LinkId, ref: Ref) -> Slot | None:
        if slot := self._held.get(link, {}).pop(ref, None):
            size = len(slot.originals.pop(link)) + _OVERHEAD
            self._bytes.give_back(link.source, (link, ref), size)
        return slot
