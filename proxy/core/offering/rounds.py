"""One attempt's offers: who has yet to answer, and when to stop waiting (steps 2 and 4)."""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.clock import Timer
from berth.framework.plugin import Cycle
from berth.framework.profile import Ranking
from berth.framework.verdicts import Prospect, Refusal
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait
from proxy.core.offering.group import Group
from proxy.core.offering.surveys import Survey
from proxy.core.targets.fleet import Fleet, Link, Target

NO_ANSWER = "no answer within the filter wait"
_LAST_RESORT_GRACES = 10

# Lower goes first.
Rank = tuple[float, ...]
_LAST: Rank = (math.inf,)


class Asked(NamedTuple):
    deadline: float
    wait: Wait
    # How many releases the link had carried before the offer.
    releases: int = 0


class Bid(NamedTuple):
    prospect: int
    score: float
    at: float
    node: str
    handover: str


@dataclass(slots=True, eq=False)
class Round:
    attempt: wire.Attempt
    grace: float
    # The key of a target that goes before any that the plugins prefer.
    preferred: str | None = None
    # Of the pod's policy. A round does not outlast it.
    snapshot: str = ""
    asked: dict[Target, Asked] = field(default_factory=dict)
    bids: dict[Target, Bid] = field(default_factory=dict)
    # Reservations that the spread rules out for now. The next pod that is placed may end that.
    set_aside: dict[Target, Bid] = field(default_factory=dict)
    # Refusals that will not be ended by a report of room.
    declined: dict[Target, str] = field(default_factory=dict)
    # Their answers may still come, so they are not asked again in this attempt.
    timed_out: set[Target] = field(default_factory=set)
    # Empty if no target is preferred. A better one is asked first, and waited for.
    ranks: dict[Target, Rank] = field(default_factory=dict)
    # By plugin name, what the ranks were made of.
    preferences: dict[str, dict[Target, float]] = field(default_factory=dict)
    shifting: bool = False
    # It asks nobody for now, since a better target than any that is open may yet have room.
    deferring: bool = False
    # How many waves have left targets out, and when the last of all went.
    waves: int = 0
    waved_at: float = -math.inf
    # Asked out of turn, so they lose ties.
    favourites: tuple[Target, ...] = ()
    # When the next goes, if no target has room by then. Infinite if nobody is left out.
    widen_at: float = math.inf
    # It has waited out the grace for a wave, and takes the first room.
    hurried: bool = False
    timer: Timer | None = None
    due: float = math.inf
    # These three are only for the record of the decision.
    survey: Survey | None = None
    refused: dict[Target, str] = field(default_factory=dict)
    points: dict[Target, dict[str, float]] = field(default_factory=dict)

    def bid(self, target: Target, reservation: wire.Reservation, now: float) -> None:
        score = min(100.0, reservation.score) if reservation.score > 0 else 0.0
        self.bids[target] = Bid(
            max(0, reservation.prospect), score, now, reservation.node, reservation.handover
        )

    def holds(self, target: Target) -> bool:
        return target in self.bids or target in self.set_aside

    def set_ranks(self, survey: Survey, fleet: Fleet) -> None:
        self.shifting = any(preference.shifting for _, preference in survey.preferences)
        self.preferences = {
            name: dict(zip(fleet.targets, preference.ranks, strict=True))
            for name, preference in survey.preferences
        }
        self.ranks = {
            target: (target.key != self.preferred, *(p[target] for p in self.preferences.values()))
            for target in (fleet.targets if self.preferences or self.preferred else ())
        }

    def rank(self, target: Target) -> Rank:
        return self.ranks.get(target, _LAST)

    def best_rank(self, targets: Iterable[Target]) -> Rank:
        return min(map(self.rank, targets), default=_LAST)

    def with_room(self) -> list[Target]:
        return [t for t, bid in self.bids.items() if bid.prospect < Prospect.PREEMPTS]

    def sort_bids(self, allowed: Set[Target]) -> None:
        every = self.bids | self.set_aside
        self.bids = {target: bid for target, bid in every.items() if target in allowed}
        self.set_aside = {target: bid for target, bid in every.items() if target not in allowed}

    @property
    def has_room(self) -> bool:
        """Whether some target would take the pod with no preemption and no waiting."""
        return bool(self.bids and self.with_room())

    def overdue(self, now: float) -> list[Target]:
        return [target for target, asked in self.asked.items() if asked.deadline <= now]

    def decide_at(self) -> float:
        """When to stop waiting for something better."""
        if not self.bids or (self.ranks and self._awaits_better()):
            return math.inf
        times = [bid.at for bid in self.bids.values() if bid.prospect < Prospect.PREEMPTS]
        if times:
            return min(times) + self.grace if self.asked and not self.hurried else -math.inf
        if self.widen_at < math.inf:
            return math.inf
        # Even if all have answered: a target may be full only of reservations that will lose.
        since = max(self.waved_at, min(bid.at for bid in self.bids.values()))
        return since + self.grace * _LAST_RESORT_GRACES

    def _awaits_better(self) -> bool:
        offered = min(self.best_rank(self.with_room()), max(self.ranks.values()))
        return self.deferring or self.best_rank(self.asked) < offered

    def _merit(self, target: Target) -> tuple[int, Rank, int]:
        """A preferred target is not worth a preemption or a wait while another has room."""
        prospect = self.bids[target].prospect
        return max(prospect, Prospect.MAY_FIT), self.rank(target), prospect

    def finalists(self) -> dict[Target, float]:
        """The targets that only scores can tell apart, with those of their reservations."""
        merits = {target: self._merit(target) for target in self.bids}
        best = min(merits.values())
        return {target: bid.score for target, bid in self.bids.items() if merits[target] == best}

    def score(
        self, group: Group, fleet: Fleet, cycle: Cycle, scores: dict[Target, float]
    ) -> Ranking | Refusal:
        cycle.offered_scores = {target.row: score for target, score in scores.items()}
        reserved = fleet.serving(group.namespace) & False
        reserved[list(cycle.offered_scores)] = True
        return group.profile.plugins.rank(cycle, reserved)

    def winner(self, group: Group, fleet: Fleet, cycle: Cycle) -> Target | Refusal:
        scores = self.finalists()
        if len(scores) == 1:
            return next(iter(scores))
        ranking = self.score(group, fleet, cycle, scores)
        if isinstance(ranking, Refusal):
            return ranking
        totals = ranking.totals.tolist()
        self.points = {target: ranking.points(target.row) for target in scores}
        # In a burst, like clusters hold the same reservations and tie. They take turns.
        return max(
            scores,
            key=lambda t: (round(totals[t.row], 6), t not in self.favourites, -t.last_chosen),
        )


@dataclass(slots=True)
class Pick:
    """The winning reservation."""

    target: Target
    link: Link
    attempt: wire.Attempt
    cycle: Cycle
    approved: bool = False
    # From here the reservation is used up, and only the target's word ends the attempt.
    committed: bool = False
    # The rest is for a direct bind: the node, once it is cleared, and until when.
    node: str = ""
    deadline: float = 0.0
    # The pod's version for which a Binding may yet land.
    binding_version: int = -1
    bound: bool = False

    def may_release(self, pod_version: int) -> bool:
        return not self.committed or (self.link.direct and pod_version > self.binding_version)


def release(target: Target, attempt: wire.Attempt) -> None:
    if target.link:
        target.link.releases += 1
        target.link.send(wire.ProxyMessage(release=attempt))
