"""The gangs that were refused for lack of room: says when there is, and ends their starving.

A gang starves if it would fit but for pods of its source that came after it. Then the nodes that
it would get are earmarked. So one that can never fit, or that waits for older pods, blocks nobody.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from berth.clock import Clock, Debounced, Timer
from berth.framework.listers import Change
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.ledger import Ledger
from candidate.core.gangs.fitting import GangFitter, Member
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.reserving.fitting import Fitter, Terms
from candidate.core.sources.grants import Grants
from candidate.core.sources.limits import MAX_KEPT_BYTES, Allowance
from candidate.core.sources.session import Session

# How long a gang waits before nodes are earmarked for it.
PATIENCE = 15.0
# The pods in its way may never end. Each earmark that runs out doubles the next.
EARMARK_SECONDS = 300.0
# Pods that were being placed as the gang came have not overtaken it.
_HEAD_START = 1.0
# Rechecks are spaced in step with their cost, so they take a bounded share of the CPU.
_PAUSE, _PAUSE_PER_MEMBER = 0.05, 0.003
_MEMBER_BYTES = 256

GangKey = tuple[Session, int]


@dataclass(eq=False)
class _Waiting:
    key: GangKey
    started: bool
    since: float
    earmark_seconds: float = EARMARK_SECONDS
    members: Sequence[Member] = ()
    # Its source has been told of room, and has yet to ask again.
    told: bool = False
    timer: Timer | None = None

    @property
    def source(self) -> str:
        return self.key[0].link.source

    @property
    def rank(self) -> tuple[bool, int, float]:
        return not self.started, -self.members[0].admitted.occupant.priority, self.since


class GangWaitlist:
    def __init__(
        self,
        clock: Clock,
        snapshot: Snapshot,
        fitter: Fitter,
        gang_fitter: GangFitter,
        grants: Grants,
        ledger: Ledger,
    ) -> None:
        self._clock = clock
        self._snapshot = snapshot
        self._earmarks = fitter.earmarks
        self._fitter = gang_fitter
        self._grants = grants
        self._ledger = ledger
        self._gangs: dict[GangKey, _Waiting] = {}
        # By source, the one gang that has an earmark.
        self._favoured: dict[str, _Waiting] = {}
        self._members = 0
        self._bytes = Allowance(MAX_KEPT_BYTES)
        self._recheck = Debounced(clock, self._review)

    def terms(self, key: GangKey, started: bool) -> Terms:
        favoured = self._favoured.get(key[0].link.source)
        # A running gang may be what the earmark waits for, and may not end without its member.
        return Terms(gang=True, privileged=started or bool(favoured and favoured.key == key))

    def add(self, key: GangKey, members: Sequence[Member], started: bool) -> bool:
        """False if the list is full, so that the source must poll."""
        if not (gang := self._gangs.get(key)):
            gang = self._gangs[key] = _Waiting(key, started, self._clock.now())
            gang.timer = self._clock.after(PATIENCE + 0.001, self.note_change)
        else:
            self._bytes.give_back(gang.source, gang, _size(gang.members))
        self._members += len(members) - len(gang.members)
        gang.members, gang.told = members, False
        if self._bytes.take(gang.source, gang, _size(members)):
            return True
        self._drop(gang)
        return False

    def forget(self, key: GangKey) -> None:
        if gang := self._gangs.get(key):
            self._bytes.give_back(gang.source, gang, _size(gang.members))
            self._drop(gang)

    def close(self, session: Session) -> None:
        for key in [key for key in self._gangs if key[0] is session]:
            self.forget(key)

    def wake_all(self) -> None:
        for gang in self._gangs.values():
            self._tell(gang)

    def note_change(self) -> None:
        if self._gangs:
            self._recheck.trigger(_PAUSE + self._members * _PAUSE_PER_MEMBER)

    def hurry(self) -> None:
        self._recheck.hurry()

    def _drop(self, gang: _Waiting) -> None:
        del self._gangs[gang.key]
        self._members -= len(gang.members)
        self._lift_earmark(gang)

    def _review(self) -> None:
        for gang in sorted(self._gangs.values(), key=lambda gang: gang.rank):
            if gang.told:
                continue
            if self._fitter.nodes_for(gang.members, self.terms(gang.key, gang.started)):
                self._tell(gang)
            elif gang.source not in self._favoured and self._clock.now() > gang.since + PATIENCE:
                self._earmark_if_starving(gang)

    def _earmark_if_starving(self, gang: _Waiting) -> None:
        since = gang.since + _HEAD_START
        overtakers: dict[str, Hashable] = {
            delegate.meta.uid: delegate
            for link in self._ledger.links()
            if link.source == gang.source
            for delegate in self._ledger.of(link)
            if delegate.meta and delegate.known_since > since
        }
        for uid, bound in self._ledger.direct.bound.items():
            if bound.source == gang.source and bound.at > since:
                overtakers[uid] = None
        grant = self._grants.find(gang.source, gang.members[0].identity.namespace)
        if not (overtakers and grant):
            return
        if earmark := self._fitter.earmark(gang.members, overtakers, grant.scope):
            self._favoured[gang.source], self._earmarks[gang.source] = gang, earmark
            gang.timer = self._clock.after(gang.earmark_seconds, partial(self._run_out, gang))

    def _run_out(self, gang: _Waiting) -> None:
        # Whatever is still there now counts as older than the gang.
        gang.since = self._clock.now()
        gang.earmark_seconds *= 2
        self._lift_earmark(gang)
        gang.timer = self._clock.after(PATIENCE + 0.001, self.note_change)

    def _lift_earmark(self, gang: _Waiting) -> None:
        if gang.timer:
            gang.timer.cancel()
        if self._favoured.get(gang.source) is gang:
            del self._favoured[gang.source], self._earmarks[gang.source]
            self._snapshot.on_change(Change.NODE)

    def _tell(self, gang: _Waiting) -> None:
        if not gang.told:
            gang.told = True
            gang.key[0].send(wire.CandidateMessage(gang_room=gang.key[1]))


def _size(members: Sequence[Member]) -> int:
    templates = {member.admitted for member in members}
    return _MEMBER_BYTES * len(members) + sum(len(t.key.content) for t in templates)
