"""Decides when each copy is written and when it goes.

A copy is written while a link has sent its original and a delegate uses it. What delegates use is
marked on them, so whether a copy may go never depends on the source being there to ask.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable
from functools import partial

import msgspec

from berth.api.contents import Content
from berth.api.references import Followed, Ref
from berth.clock import Clock, Debounced, backoff
from berth.framework.indexes import tally
from berth.kube.calls import REQUEST_TIMEOUT, Reply, delete
from berth.kube.objects import Meta
from berth.link.refusals import MAX_REASON
from berth.link.v1 import link_pb2 as wire
from candidate.core.copies.hosts import Hosts
from candidate.core.copies.shapes import Surroundings, shape
from candidate.core.copies.slots import Place, Slot, Slots, Waiter
from candidate.core.copies.writing import Origin, Outcome, Writing
from candidate.core.delegates.anchor import Anchor
from candidate.core.delegates.manifest import Identity, LinkId
from candidate.core.sources.grants import Grants
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.session import Sessions

# An unused copy stays this long: for a workload's next pod, and for a former leader's last create.
LINGER = REQUEST_TIMEOUT + 5.0
# The target's own objects are not watched. A new pod relies on a read that is at most this old.
_FRESH_SECONDS = 1.0
_LONGEST_PAUSE = 60.0
# Before an edited copy is mended, so that a controller that edits it again is not raced.
_MEND_SECONDS = 1.0
_ROUTES = (Followed.SERVICE, Followed.INGRESS)


class Keeper:
    def __init__(
        self,
        clock: Clock,
        lanes: Lanes,
        anchor: Anchor,
        grants: Grants,
        following: Sessions,
    ) -> None:
        self.slots = Slots()
        self.hosts = Hosts(Debounced(clock, partial(self.doubt, Followed.INGRESS)).trigger)
        self._clock = clock
        self._lanes = lanes
        self._anchor = anchor
        self._grants = grants
        self._following = following
        self._uses: dict[Identity, frozenset[Ref]] = {}
        # Of all sources together.
        self._users: Counter[Ref] = Counter()
        self._edited: dict[Slot, None] = {}
        self._mend_soon = Debounced(clock, self._mend)

    def use(self, delegate: Identity, refs: frozenset[Ref]) -> None:
        """From before its create until `leave`. What it uses can only grow."""
        known = self._uses.get(delegate)
        if known is not None and refs <= known:
            return
        self._uses[delegate] = known | refs if known else refs
        place, first = self._place(delegate), False
        if known is None:
            first = delegate.link not in place.delegates
            place.delegates[delegate.link] += 1
        if refs:
            slots = [self.slots.slot(place.origin, ref) for ref in refs.difference(known or ())]
            for slot in slots:
                slot.users += 1
                self._users[slot.ref] += 1
            self._review_all(slot for slot in slots if slot.users == 1)
        if first:
            self._review_all(place.of_kind(*_ROUTES))

    def leave(self, delegate: Identity) -> None:
        if (refs := self._uses.pop(delegate, None)) is None:
            return
        place = self._place(delegate)
        slots = [place.slots[ref] for ref in refs]
        for slot in slots:
            slot.users -= 1
            tally(self._users, slot.ref, -1)
        tally(place.delegates, delegate.link, -1)
        last = delegate.link not in place.delegates
        self._review_all(slot for slot in slots if not slot.users)
        if last:
            self._review_all(place.of_kind(*_ROUTES))
            self.slots.tidy(place)

    def when_ready(self, delegate: Identity, done: Waiter) -> None:
        """Calls `done` once: at once if all that the delegate uses is in place."""
        place, now = self._place(delegate), self._clock.now()
        named = (place.slots[ref] for ref in self._uses[delegate])
        unsure = [
            slot
            for slot in named
            if self._wanted(slot)
            and (
                slot.calling
                or slot.problem
                or (not slot.copy and now - slot.checked_at > _FRESH_SECONDS)
            )
        ]
        awaited = {*unsure, *place.new_services}
        if not awaited:
            return done("")
        problems = []

        def heard(slot: Slot, problem: str) -> None:
            if problem and not slot.ref.kind.routes:
                problems.append(f"{slot.ref}: {problem}")
            awaited.remove(slot)
            if not awaited:
                done(min(problems, default=""))

        for slot in awaited:
            if slot.calling and not slot.stale:
                slot.riding.append(partial(heard, slot))
            else:
                slot.waiting.append(partial(heard, slot))
                self.refresh(slot)

    def copy_changed(self, kind: Followed, meta: Meta) -> None:
        origin, known = Origin.of_copy(meta), self.slots.by_uid.get(meta.uid)
        if known and known.place.origin != origin:
            self.copy_removed(meta.uid)
        if origin:
            slot = self.slots.slot(origin, Ref(kind, meta.namespace, meta.name))
            self._set_copy(slot, meta)
            self._edited[slot] = None
            self._mend_soon.trigger(_MEND_SECONDS)

    def copy_removed(self, uid: str) -> None:
        if slot := self.slots.by_uid.get(uid):
            self._set_copy(slot, None)
            slot.checked_at = -math.inf
            self._edited[slot] = None
            self._mend_soon.trigger(_MEND_SECONDS)

    def relisting(self, kind: Followed) -> None:
        """The watch had a gap, in which a copy may have come and gone."""
        for slot in self.slots:
            if slot.ref.kind is kind:
                slot.digest = b""
        self.doubt(kind)

    def doubt(self, *kinds: Followed) -> None:
        for slot in self.slots:
            if slot.ref.kind in kinds:
                self.refresh(slot)

    def review_routes(self, link: LinkId) -> None:
        """The link has begun or ceased to follow."""
        origin = Origin.of_link(link)
        self._review_all(s for s in self.slots if s.place.origin == origin and s.ref.kind.routes)

    def refresh(self, slot: Slot) -> None:
        slot.stale = True
        self._review(slot)

    def _place(self, delegate: Identity) -> Place:
        return self.slots.place(Origin.of_link(delegate.link), delegate.namespace)

    def _mend(self) -> None:
        edited, self._edited = self._edited, {}
        for slot in edited:
            if not slot.copy or slot.version != slot.right_version:
                self.refresh(slot)

    def _set_copy(self, slot: Slot, meta: Meta | None) -> None:
        had = slot.place.has_service(slot.ref.name)
        self.slots.set_copy(slot, meta)
        if had != slot.place.has_service(slot.ref.name):
            for ingress in slot.place.of_kind(Followed.INGRESS):
                self.refresh(ingress)

    def _allowed(self, slot: Slot) -> bool | None:
        """None if the namespace is not granted."""
        grant = self._grants.find(slot.place.origin.source, slot.ref.namespace)
        return slot.ref.kind in grant.follow.kinds if grant else None

    def _wanted(self, slot: Slot) -> bool:
        return bool(slot.original and slot.used and self._allowed(slot))

    def _review_all(self, slots: Iterable[Slot]) -> None:
        for slot in list(slots):
            self._review(slot)

    def _review(self, slot: Slot) -> None:
        if slot.calling:
            return
        if slot.timer:
            slot.timer.cancel()
            slot.timer = None
        if self._wanted(slot):
            slot.unused_since = None
            if slot.stale:
                self._bring_in_line(slot)
            elif slot.problem or not slot.copy:
                pause = backoff(slot.failures, limit=_LONGEST_PAUSE) if slot.problem else None
                slot.timer = self._clock.after(pause or _LONGEST_PAUSE, partial(self.refresh, slot))
            return
        waiters, slot.waiting, slot.stale, slot.problem = slot.waiting, [], True, ""
        if slot.copy and not slot.copy.deletion_timestamp:
            self._let_go(slot, slot.copy)
        self.slots.tidy(slot.place, slot)
        problem = "the link was lost" if slot.original is None else ""
        if self._allowed(slot) is None:
            problem = "the namespace is no longer granted"
        for waiter in waiters:
            waiter(problem)

    def _let_go(self, slot: Slot, copy: Meta) -> None:
        now, again = self._clock.now(), partial(self._review, slot)
        if slot.ref.kind.routes:
            withdrawn = slot.original == b"" or self._allowed(slot) is False
            needed = slot.may_lead_to_delegates(self._following)
        else:
            withdrawn = slot.original == b"" and self._users[slot.ref] == slot.users
            needed = slot.ref in self._users
        if needed and not withdrawn:
            slot.unused_since = None
            # Nothing tells this slot when another source's delegates go.
            if not slot.used:
                slot.timer = self._clock.after(LINGER, again)
            return
        if slot.unused_since is None:
            slot.unused_since = now
        if withdrawn or now >= slot.unused_since + LINGER:
            self._delete(slot, copy)
        else:
            slot.timer = self._clock.after(slot.unused_since + LINGER - now, again)

    def _bring_in_line(self, slot: Slot) -> None:
        place, original = slot.place, slot.original
        grant = self._grants.find(place.origin.source, place.namespace)
        assert grant and original
        taken = self.hosts.taken(place.origin, slot.copy)
        around = Surroundings(place.origin.source, grant.follow, place.has_service, taken)
        content, remark = shape(slot.ref.kind, original, around)
        slot.stale, slot.calling = False, True
        slot.riding, slot.waiting = slot.waiting, []
        if content:
            self._write(slot, content, remark)
        elif slot.copy and not slot.copy.deletion_timestamp:
            self._delete(slot, slot.copy)
        else:
            self._written(slot, "", Outcome(remark))

    def _write(self, slot: Slot, content: Content, remark: str) -> None:
        digest = hashlib.sha256(msgspec.json.encode(content)).digest()
        if slot.copy and (slot.version, digest) == (slot.right_version, slot.digest):
            return self._written(slot, remark, Outcome(copy=slot.copy))
        slot.digest, slot.right_version = digest, 0
        if slot.ref.kind is Followed.SERVICE and not slot.copy and not slot.problem:
            slot.place.new_services[slot] = None
        writing = Writing(slot.place.origin, slot.ref, content, self._anchor.uid)
        writing.run(self._lanes, partial(self._written, slot, remark))

    def _written(self, slot: Slot, remark: str, outcome: Outcome) -> None:
        if outcome.copy:
            self._set_copy(slot, outcome.copy)
            slot.right_version = 0 if outcome.problem else outcome.copy.version
            if slot.version > outcome.copy.version:
                self._edited[slot] = None
                self._mend_soon.trigger(_MEND_SECONDS)
        slot.place.new_services.pop(slot, None)
        slot.calling, slot.problem, slot.checked_at = False, outcome.problem, self._clock.now()
        slot.failures = slot.failures + 1 if outcome.problem else 0
        self._tell(slot, outcome.problem, remark)
        riders, slot.riding = slot.riding, []
        self._review(slot)
        for rider in riders:
            rider(outcome.problem)

    def _tell(self, slot: Slot, problem: str, remark: str) -> None:
        text = f"{slot.ref} is not copied: {problem}" if problem else remark
        if not text:
            slot.said = ""
        elif text != slot.said:
            reason = "NotCopied" if problem else "CopiedInPart"
            warning = wire.Notice(
                original=slot.ref.to_wire(), reason=reason, message=text[:MAX_REASON]
            )
            senders = (self._following.serving(link, slot.ref.namespace) for link in slot.originals)
            for session in filter(None, senders):
                session.send(wire.CandidateMessage(notice=warning))
                slot.said = text

    def _delete(self, slot: Slot, copy: Meta) -> None:
        def resume() -> None:
            slot.calling = False
            slot.waiting, slot.riding = slot.riding + slot.waiting, []
            self.refresh(slot)

        def replied(reply: Reply) -> None:
            if reply.ok or reply.code == 404:
                if slot.copy and slot.copy.uid == copy.uid:
                    self._set_copy(slot, None)
                return resume()
            slot.failures += 1
            self._clock.after(backoff(slot.failures), resume)
            waiters, slot.riding, slot.waiting = slot.riding + slot.waiting, [], []
            for waiter in waiters:
                waiter("its last copy is still being deleted")

        slot.calling = True
        request = delete(slot.ref.path, copy.uid, version=copy.resource_version)
        self._lanes.submit(slot.place.origin.source, request, replied)
