"""One attempt's offers: who has yet to answer, and when to stop waiting (steps 2 and 4)."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.clock import Timer
from berth.framework.plugin import Cycle
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait
from proxy.core.fleet import Fleet, Link, Target
from proxy.core.groups import Group


class Asked(NamedTuple):
    deadline: float
    wait: Wait


@dataclass(slots=True, eq=False)
class Round:
    attempt: wire.Attempt
    # The key of a target that wins if it can, and is waited for up to its filter wait.
    preferred: str | None = None
    asked: dict[Target, Asked] = field(default_factory=dict)
    scores: dict[Target, float] = field(default_factory=dict)
    # Refusals that will not be ended by a report of room.
    declined: dict[Target, str] = field(default_factory=dict)
    # Their answers may still come, so they are not asked again in this attempt.
    timed_out: set[Target] = field(default_factory=set)
    grace_end: float = math.inf
    timer: Timer | None = None

    def reserve(self, target: Target, score: float, grace_end: float) -> None:
        self.scores[target] = min(100.0, score) if score > 0 else 0.0
        self.grace_end = min(self.grace_end, grace_end)

    def overdue(self, now: float) -> list[Target]:
        return [target for target, asked in self.asked.items() if asked.deadline <= now]

    def decide_at(self) -> float:
        """When to stop waiting for the answers that are missing."""
        if not self.asked:
            return -math.inf
        if self.preferred and any(target.key == self.preferred for target in self.asked):
            return math.inf
        return self.grace_end

    def winner(self, group: Group, fleet: Fleet, cycle: Cycle) -> Target:
        if len(self.scores) == 1:
            return next(iter(self.scores))
        for target in self.scores:
            if target.key == self.preferred:
                return target
        cycle.offered_scores = {target.row: score for target, score in self.scores.items()}
        reserved = fleet.serving(group.namespace) & False
        reserved[list(cycle.offered_scores)] = True
        totals = group.profile.plugins.rank(cycle, reserved).totals.tolist()
        # In a burst, like clusters hold the same reservations and tie. They take turns.
        return max(self.scores, key=lambda t: (round(totals[t.row], 6), -t.last_chosen))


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


def release(target: Target, attempt: wire.Attempt) -> None:
    if target.link:
        target.link.send(wire.ProxyMessage(release=attempt))
