"""The templates that were refused for lack of room, and telling their sources when there is."""

from berth.clock import Clock, Debounced
from berth.link.v1 import link_pb2 as wire
from candidate.core.admission import Admitted
from candidate.core.session import Session
from candidate.core.snapshot import Snapshot

MAX_TEMPLATES = 50_000
# Rechecks are spaced in step with their cost, so they take a bounded share of the CPU.
_PAUSE_PER_TEMPLATE = 0.0002
_ANY_NUMBER = 2**31


class Waitlist:
    def __init__(self, clock: Clock, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # None stands for a template that was refused before it was tried on nodes.
        self._templates: dict[tuple[Session, int], Admitted | None] = {}
        self._recheck = Debounced(clock, self._announce_room)
        snapshot.on_room = self._room_freed

    def add(self, session: Session, template_id: int, admitted: Admitted | None) -> bool:
        """False if the list is full, so that the source must poll."""
        if len(self._templates) >= MAX_TEMPLATES:
            return False
        self._templates[session, template_id] = admitted
        return True

    def forget(self, session: Session, template_id: int) -> None:
        self._templates.pop((session, template_id), None)

    def close(self, session: Session) -> None:
        self._templates = {k: v for k, v in self._templates.items() if k[0] is not session}

    def wake_untried(self) -> None:
        for key in [key for key, admitted in self._templates.items() if admitted is None]:
            self._announce(key, _ANY_NUMBER)

    def _room_freed(self) -> None:
        if self._templates:
            self._recheck.trigger(len(self._templates) * _PAUSE_PER_TEMPLATE)

    def _announce_room(self) -> None:
        snapshot = self._snapshot
        for key, admitted in list(self._templates.items()):
            if admitted and not admitted.template.refusal:
                feasible = admitted.profile.filter(admitted.template, snapshot.present).feasible
                if feasible.any():
                    self._announce(key, snapshot.room_for(admitted.occupant, feasible))

    def _announce(self, key: tuple[Session, int], pods: int) -> None:
        del self._templates[key]
        session, template_id = key
        room = wire.Room(template_id=template_id, pods=max(1, min(pods, _ANY_NUMBER)))
        session.send(wire.CandidateMessage(room=room))
