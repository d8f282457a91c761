"""Finds an admitted pod's best node, or hands it over, or gives the reasons for neither."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from berth.framework.listers import OBJECT_KINDS, Change, Occupant
from berth.framework.plugin import Cycle, Trial
from berth.framework.profile import Filtered, Ranking
from berth.framework.verdicts import Handover, Mask, Prospect, Refusal, Retry
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.manifest import Identity
from candidate.core.gangs import earmarks
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.reserving.admission import Admitted
from candidate.core.reserving.reasons import lacking, no_node
from candidate.core.reserving.reserved import Handovers, Reserved
from candidate.core.sources.holdings import Headroom, Holdings

# Per template. The rest wait in the source, where they are free to go anywhere.
MAX_PENDING_HANDOVERS = 256


class Terms(NamedTuple):
    scale_up: bool = False
    standing: int = wire.STANDING_UNSPECIFIED
    # A gang may pass its source's share of undecided reservations, and is never handed over.
    gang: bool = False
    # The proxy binds the pod, so it is never handed over.
    direct: bool = False
    # No earmark binds it.
    privileged: bool = False


_PLAIN_TERMS = Terms()


class Outlook(NamedTuple):
    # None if no node fits as things stand.
    feasible: Mask | None
    handover: Handover | None


class NoPlace(NamedTuple):
    refusal: Refusal
    wakes_on: frozenset[Change] = frozenset()
    # A resource of which no node has enough free.
    lacks: str = ""


class Fitter:
    def __init__(self, snapshot: Snapshot, handovers: Handovers, holdings: Holdings) -> None:
        # By source.
        self.earmarks: dict[str, earmarks.Earmark] = {}
        # Called as an offer is judged, before its node is charged.
        self.on_judged: Callable[[Identity, Admitted, Ranking | None], None] | None = None
        self._holdings = holdings
        self._snapshot = snapshot
        self._handovers = handovers
        # Turns among nodes that tie, and where the last sample of nodes ended.
        self._turn = 0
        self._sample_start = 0

    def judge(self, admitted: Admitted, terms: Terms) -> Outlook | NoPlace:
        """Changes nothing."""
        if (headroom := self._headroom(admitted, shared=not terms.gang)) and headroom.pods < 1:
            return NoPlace(Refusal(headroom.limit), frozenset((Change.POD_REMOVED, Change.NODE)))
        outlook = self._judge_nodes(admitted, terms)
        if self.earmarks and isinstance(outlook, Outlook) and not terms.privileged:
            return self._heed_earmark(admitted, outlook)
        return outlook

    def _heed_earmark(self, admitted: Admitted, outlook: Outlook) -> Outlook | NoPlace:
        earmark = self.earmarks.get(admitted.key.source)
        if not earmark or not earmark.binds(admitted) or outlook.feasible is None:
            return outlook
        others = self._except(outlook.feasible, earmark.nodes)
        if earmark.takes_quota_of(admitted) or not others.any():
            return NoPlace(Refusal(earmarks.REASON), frozenset(Change))
        return outlook._replace(feasible=others)

    def _headroom(self, admitted: Admitted, *, shared: bool = True) -> Headroom | None:
        key, requests = admitted.key, admitted.occupant.footprint.requests
        return self._holdings.headroom(key.source, key.namespace, requests, shared=shared)

    def _judge_nodes(self, admitted: Admitted, terms: Terms) -> Outlook | NoPlace:
        profile, template, present = admitted.profile, admitted.template, self._snapshot.present
        filtered = profile.filter(template, present)
        if isinstance(filtered, Refusal):
            return NoPlace(filtered, frozenset(() if template.refusal else OBJECT_KINDS))
        if np.count_nonzero(filtered.feasible):
            outlook = Outlook(filtered.feasible, _worse(admitted.handover, filtered.handover))
        else:
            trial = Trial(filtered.hopeful(present), self._tester(admitted))
            verdict = profile.post_filter(template, no_node(filtered, present), trial)
            if (terms.gang or terms.direct) and not isinstance(verdict, Refusal):
                verdict = no_node(filtered, present)
            if isinstance(verdict, Refusal):
                if admitted.queues and admitted.handover:
                    verdict = admitted.handover._replace(prospect=Prospect.WAITS)
                elif terms.scale_up:
                    verdict = Handover("no node fits, and the cluster scales up", Prospect.WAITS)
                else:
                    return NoPlace(verdict, filtered.wakes_on(present), lacking(filtered, present))
            outlook = Outlook(None, verdict)
        if outlook.handover and (terms.gang or terms.direct):
            lack = "reserves nothing" if terms.gang else "a `self` target cannot do"
            reason = f"it needs a handover, which {lack}, as {outlook.handover.reason}"
            # Nothing tells of a change in admission.
            retry = Retry.TEMPLATE_LATER if admitted.handover else Retry.ON_ROOM
            return NoPlace(Refusal(reason, retry), frozenset(Change))
        if outlook.handover and (reason := self._against(outlook.handover, admitted, terms)):
            return NoPlace(Refusal(reason), frozenset(Change))
        return outlook

    def room(self, admitted: Admitted, outlook: Outlook) -> int:
        """At most this many such pods would be taken."""
        if outlook.feasible is None:
            pods = MAX_PENDING_HANDOVERS - self._handovers.pending(admitted.digest)
        else:
            pods = self._snapshot.room_for(admitted.occupant, outlook.feasible)
        return min(pods, headroom.pods) if (headroom := self._headroom(admitted)) else pods

    def reserve(
        self, identity: Identity, admitted: Admitted, terms: Terms, avoid: Sequence[str]
    ) -> Reserved | NoPlace:
        outlook = self.judge(admitted, terms)
        if self.on_judged and (isinstance(outlook, NoPlace) or outlook.feasible is None):
            self.on_judged(identity, admitted, None)
        if isinstance(outlook, NoPlace):
            return outlook
        cycle = Cycle(identity.uid, admitted.template)
        reserved = Reserved(
            self._snapshot, self._handovers, self._holdings, identity, admitted, cycle
        )
        feasible, handover = outlook
        if feasible is not None:
            best = self._best(
                admitted, cycle, self._avoiding(feasible, avoid) if avoid else feasible
            )
            if isinstance(best, Refusal):
                return NoPlace(best)
            if self.on_judged:
                self.on_judged(identity, admitted, best[2])
            reserved.take_node(best[0])
            reserved.score = best[1]
        elif handover and handover.row is not None:
            reserved.take_node(handover.row)
        if handover:
            reserved.handover, reserved.prospect = handover.reason, handover.prospect
            reserved.pinned = handover.pinned and not avoid
            self._handovers.set(admitted.digest, identity, True)
        reserved.count_against_source()
        return reserved

    def confirm(self, reserved: Reserved) -> Refusal | None:
        """Checks the node once more, and takes the next best if the pod no longer fits there."""
        admitted, cycle, snapshot = reserved.admitted, reserved.cycle, self._snapshot
        if reserved.handover or not reserved.charge:
            return None
        snapshot.discharge(reserved.charge)
        reserved.charge = None
        outlook = self._judge_nodes(admitted, _PLAIN_TERMS)
        if isinstance(outlook, Outlook) and outlook.feasible is not None and not outlook.handover:
            if outlook.feasible[cycle.row]:
                reserved.take_node(cycle.row, tentative=False)
                return None
            best = self._best(admitted, cycle, outlook.feasible)
            if not isinstance(best, Refusal):
                admitted.profile.unreserve(cycle)
                reserved.take_node(best[0], tentative=False)
                refusal = admitted.profile.reserve(cycle)
                return refusal and replace(refusal, retry=Retry.POD_LATER)
        return Refusal(f"the pod no longer fits node {cycle.place}, nor any other", Retry.POD_LATER)

    def _against(self, handover: Handover, admitted: Admitted, terms: Terms) -> str:
        pending = self._handovers.pending(admitted.digest)
        if terms.standing == wire.STANDING_STUCK_HERE_BEFORE and handover.prospect:
            return "it would not surely fit here either"
        if pending >= (1 if terms.standing else MAX_PENDING_HANDOVERS):
            return (
                f"pods like it already wait for the cluster's own scheduler, as {handover.reason}"
            )
        return ""

    def _tester(self, admitted: Admitted) -> Callable[[int, Callable[[Occupant], bool]], bool]:
        def fits_without(row: int, picked: Callable[[Occupant], bool]) -> bool:
            with self._snapshot.without(row, picked):
                filtered = admitted.profile.filter(admitted.template, self._snapshot.present)
            return isinstance(filtered, Filtered) and bool(filtered.feasible[row])

        return fits_without

    def _avoiding(self, feasible: Mask, nodes: Iterable[str]) -> Mask:
        others = self._except(feasible, nodes)
        return others if others.any() else feasible

    def _except(self, rows: Mask, nodes: Iterable[str]) -> Mask:
        named = (row for row in map(self._snapshot.row_of, nodes) if row is not None)
        return rows & ~self._snapshot.mask(named)

    def _best(
        self, admitted: Admitted, cycle: Cycle, feasible: Mask
    ) -> tuple[int, float, Ranking] | Refusal:
        profile = admitted.profile
        if profile.percentage is not None:
            feasible = self._sample(
                feasible, profile.sample_size(int(self._snapshot.present.sum()))
            )
        ranking = profile.rank(cycle, feasible)
        if isinstance(ranking, Refusal):
            return ranking
        tied = (ranking.totals == ranking.best).nonzero()[0]
        # A stride that is prime to any count of nodes.
        self._turn += 1_000_003
        row = int(tied[self._turn % len(tied)])
        score = profile.comparable_score(cycle, ranking, row)
        return score if isinstance(score, Refusal) else (row, score, ranking)

    def _sample(self, feasible: Mask, size: int) -> Mask:
        rows = np.flatnonzero(feasible)
        if len(rows) <= size:
            return feasible
        rows = np.roll(rows, -int(np.searchsorted(rows, self._sample_start)))[:size]
        self._sample_start = int(rows[-1]) + 1
        sample = np.zeros_like(feasible)
        sample[rows] = True
        return sample


def _worse(first: Handover | None, second: Handover | None) -> Handover | None:
    return second if not first or (second and second.prospect > first.prospect) else first
