"""What the candidate holds for a pod between its answer and the delegate's getting a node."""

from dataclasses import dataclass

from berth.framework.listers import Change
from berth.framework.plugin import Cycle
from berth.framework.verdicts import Prospect
from candidate.core.delegates.manifest import Identity
from candidate.core.nodes.snapshot import Charge, Snapshot
from candidate.core.reserving.admission import Admitted
from candidate.core.sources.holdings import Holding, Holdings


class Handovers:
    """By template, the pods that are promised to the target's scheduler and have no node yet."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._pending: dict[str, set[Identity]] = {}

    def pending(self, digest: str) -> int:
        return len(self._pending.get(digest, ()))

    def set(self, digest: str, identity: Identity, pending: bool) -> None:
        if pending:
            self._pending.setdefault(digest, set()).add(identity)
        elif identity in self._pending.get(digest, ()):
            self._pending[digest].remove(identity)
            if not self._pending[digest]:
                del self._pending[digest]
            self._snapshot.on_change(Change.HANDOVER_ENDED)


@dataclass(slots=True, eq=False)
class Reserved:
    """Its holder ends it with `give_up` or `fulfil`, or with a create."""

    snapshot: Snapshot
    handovers: Handovers
    holdings: Holdings
    identity: Identity
    admitted: Admitted
    cycle: Cycle
    # None if the pod would wait for an autoscaler or in a queue.
    charge: Charge | None = None
    score: float = 0.0
    # Why the target's own scheduler is to place it.
    handover: str = ""
    pinned: bool = False
    prospect: Prospect = Prospect.FITS

    def take_node(self, row: int, *, tentative: bool = True) -> None:
        occupant = self.admitted.occupant if tentative else self.admitted.committed
        self.cycle.row, self.cycle.place = row, self.snapshot.name_of(row)
        self.charge = self.snapshot.charge(occupant, row)

    def count_against_source(self) -> None:
        key, requests = self.admitted.key, self.admitted.occupant.footprint.requests
        undecided = self.charge is not None and self.charge.occupant.tentative
        self.holdings.set(self, Holding(key.source, key.namespace, requests, undecided))

    def free_node(self) -> None:
        self.admitted.profile.unreserve(self.cycle)
        if self.charge:
            self.snapshot.discharge(self.charge)
            self.charge = None

    def fulfil(self) -> None:
        """The pod itself is on the node now."""
        self.admitted.profile.post_bind(self.cycle)
        if self.charge:
            self.snapshot.discharge(self.charge)
        self.holdings.set(self, None)

    def give_up(self) -> None:
        self.free_node()
        self.holdings.set(self, None)
        self.handovers.set(self.admitted.digest, self.identity, False)
