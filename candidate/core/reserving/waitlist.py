"""The templates that were refused for lack of room, and telling their sources when there is."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from berth.clock import Clock, Debounced
from berth.framework.listers import Change
from berth.framework.verdicts import Retry
from berth.link.v1 import link_pb2 as wire
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.reserving.admission import Admitted
from candidate.core.reserving.fitting import Fitter, Outlook, Terms
from candidate.core.sources.limits import MAX_KEPT_BYTES, Allowance
from candidate.core.sources.session import Session

# Per source.
MAX_TEMPLATES = 50_000
# Rechecks are spaced in step with their cost, so they take a bounded share of the CPU.
_PAUSE_PER_TEMPLATE, _PAUSE_PER_JUDGEMENT = 0.0002, 0.001
_ANY_NUMBER = 2**31

_Key = tuple[Session, int]


class Waiter(NamedTuple):
    admitted: Admitted
    terms: Terms
    wakes_on: frozenset[Change]
    # Until some node has enough of this resource, it need not be judged.
    lacks: str


class Waitlist:
    """An offer is judged and listed in one step, so no change can fall between the two."""

    def __init__(self, clock: Clock, snapshot: Snapshot, fitter: Fitter) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._snapshot = snapshot
        self._fitter = fitter
        self._judged_in_vain = 0
        self._places = Allowance(MAX_TEMPLATES)
        self._bytes = Allowance(MAX_KEPT_BYTES)
        # None stands for a template that was refused before it was tried on nodes.
        self._templates: dict[_Key, Waiter | None] = {}
        self._interested: dict[Change, dict[_Key, None]] = {change: {} for change in Change}
        self._changes: dict[Change, None] = {}
        self._recheck = Debounced(clock, self._announce_room)
        snapshot.on_change = self._note

    def add(self, session: Session, template_id: int, waiter: Waiter | None) -> bool:
        """False if the list is full, so that the source must poll."""
        self.forget(session, template_id)
        if not self._places.take(session.link.source, (session, template_id)):
            return False
        if waiter and not self._bytes.take(*waiter.admitted.claim):
            self._places.give_back(session.link.source, (session, template_id))
            return False
        self._templates[session, template_id] = waiter
        for change in waiter.wakes_on if waiter else ():
            self._interested[change][session, template_id] = None
        return True

    def forget(self, session: Session, template_id: int) -> None:
        if (session, template_id) not in self._templates:
            return
        self._places.give_back(session.link.source, (session, template_id))
        if waiter := self._templates.pop((session, template_id)):
            self._bytes.give_back(*waiter.admitted.claim)
            for change in waiter.wakes_on:
                del self._interested[change][session, template_id]

    def close(self, session: Session) -> None:
        for key in [key for key in self._templates if key[0] is session]:
            self.forget(*key)

    def wake_all(self) -> None:
        for key, waiter in list(self._templates.items()):
            self._announce(key, 1 if waiter else _ANY_NUMBER)

    def hurry(self) -> None:
        self._recheck.hurry()

    def _note(self, change: Change) -> None:
        self.on_change()
        if interested := len(self._interested[change]):
            self._changes[change] = None
            judging = min(interested, self._judged_in_vain) * _PAUSE_PER_JUDGEMENT
            self._recheck.trigger(max(judging, interested * _PAUSE_PER_TEMPLATE))

    def _announce_room(self) -> None:
        keys = dict.fromkeys(key for change in self._changes for key in self._interested[change])
        self._changes.clear()
        self._judged_in_vain, most_free = 0, cache(self._most_free)
        for key in keys:
            waiter = self._templates[key]
            assert waiter
            if waiter.lacks and _is_hopeless(waiter, most_free(waiter.lacks)):
                continue
            verdict = self._fitter.judge(waiter.admitted, waiter.terms)
            if isinstance(verdict, Outlook):
                self._announce(key, self._fitter.room(waiter.admitted, verdict))
            elif verdict.refusal.retry is not Retry.ON_ROOM:
                self._announce(key, 1)
            else:
                self._judged_in_vain += 1
                if (verdict.wakes_on, verdict.lacks) != (waiter.wakes_on, waiter.lacks):
                    self.add(*key, waiter._replace(wakes_on=verdict.wakes_on, lacks=verdict.lacks))

    def _most_free(self, resource: str) -> int:
        return int(self._snapshot.free(resource).max(initial=0))

    def _announce(self, key: _Key, pods: int) -> None:
        self.forget(*key)
        session, template_id = key
        room = wire.Room(template_id=template_id, pods=max(1, min(pods, _ANY_NUMBER)))
        session.send(wire.CandidateMessage(room=room))


def _is_hopeless(waiter: Waiter, most_free: int) -> bool:
    admitted = waiter.admitted
    if admitted.occupant.footprint.requests.get(waiter.lacks, 0) <= most_free:
        return False
    return not admitted.profile.post_filter_may_help(admitted.template.pod)
