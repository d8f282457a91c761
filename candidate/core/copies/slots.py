"""What is known of each name that a source uses, has sent, or has a copy under."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from berth.api.references import Followed, Ref
from berth.clock import Timer
from berth.kube.objects import Meta
from candidate.core.copies.writing import Origin
from candidate.core.delegates.manifest import LinkId
from candidate.core.sources.session import Sessions

# Called with the problem, which is empty if a pod can rely on the object.
Waiter = Callable[[str], None]


@dataclass(slots=True, eq=False)
class Place:
    """One origin's part of one namespace."""

    origin: Origin
    namespace: str
    delegates: Counter[LinkId] = field(default_factory=Counter)
    slots: dict[Ref, "Slot"] = field(default_factory=dict)
    # Services whose copy has yet to be tried. A pod waits for that, and starts either way.
    new_services: dict["Slot", None] = field(default_factory=dict)

    def of_kind(self, *kinds: Followed) -> list["Slot"]:
        return [slot for slot in self.slots.values() if slot.ref.kind in kinds]

    def has_service(self, name: str) -> bool:
        slot = self.slots.get(Ref(Followed.SERVICE, self.namespace, name))
        return bool(slot and slot.copy and not slot.copy.deletion_timestamp)


@dataclass(slots=True, eq=False)
class Slot:
    place: Place
    ref: Ref
    # As each link sent it, the latest last.
    originals: dict[LinkId, bytes] = field(default_factory=dict)
    # The delegates of this origin that name it.
    users: int = 0
    copy: Meta | None = None
    # The highest that any copy was seen with, and that of the last one found to be right.
    version: int = 0
    right_version: int = 0
    # Of the content that it was right for. While all three hold, it need not be read again.
    digest: bytes = b""

    # Something has changed since the last writing began.
    stale: bool = True
    calling: bool = False
    checked_at: float = 0.0
    problem: str = ""
    # What its source was last told.
    said: str = ""
    failures: int = 0
    # For the writing that is under way, and for the next.
    riding: list[Waiter] = field(default_factory=list)
    waiting: list[Waiter] = field(default_factory=list)
    unused_since: float | None = None
    timer: Timer | None = None

    @property
    def original(self) -> bytes | None:
        """None if no link speaks for it, and empty if the source has none."""
        return next(reversed(self.originals.values()), None)

    @property
    def used(self) -> bool:
        return bool(self.place.delegates if self.ref.kind.routes else self.users)

    def may_lead_to_delegates(self, following: Sessions) -> bool:
        """Only a link that is up can say that a Service or an Ingress leads to none."""
        return not all(following.serving(link, self.ref.namespace) for link in self.place.delegates)


class Slots:
    def __init__(self) -> None:
        self.by_uid: dict[str, Slot] = {}
        self._places: dict[tuple[Origin, str], Place] = {}

    def __iter__(self) -> Iterator[Slot]:
        return iter([slot for place in self._places.values() for slot in place.slots.values()])

    def place(self, origin: Origin, namespace: str) -> Place:
        key = (origin, namespace)
        return self._places.get(key) or self._places.setdefault(key, Place(*key))

    def slot(self, origin: Origin, ref: Ref) -> Slot:
        place = self.place(origin, ref.namespace)
        return place.slots.get(ref) or place.slots.setdefault(ref, Slot(place, ref))

    def set_copy(self, slot: Slot, meta: Meta | None) -> None:
        """Replies and the watch both bring versions, in any order."""
        if meta and meta.version <= slot.version:
            return
        if slot.copy and self.by_uid.get(slot.copy.uid) is slot:
            del self.by_uid[slot.copy.uid]
        slot.copy = meta and msgspec.structs.replace(meta, labels={}, annotations={})
        if meta:
            slot.version, self.by_uid[meta.uid] = meta.version, slot

    def tidy(self, place: Place, slot: Slot | None = None) -> None:
        empty = slot and not (slot.originals or slot.users or slot.copy or slot.calling)
        if slot and empty and place.slots.get(slot.ref) is slot:
            del place.slots[slot.ref]
        key = (place.origin, place.namespace)
        if not place.slots and not place.delegates and self._places.get(key) is place:
            del self._places[key]
