"""In a large fleet, the few targets that a pod is offered to before the others.

A first wave has the target that last scored best for such a pod, so that the roomiest is not
missed, and the last winner, so that a profile that packs finds the node that it has begun. The
other targets take turns to fill it. If it brings no room, larger ones follow until all are asked.
"""

import itertools
import math
from collections.abc import Hashable
from operator import attrgetter

from cachetools import LRUCache

from proxy.core.fleet import Target
from proxy.core.offering.groups import Group
from proxy.core.offering.rounds import Round

# No more open targets than this are all asked at once.
SMALL_FLEET = 8
# The sizes of a round's first waves. The next has all the rest.
WAVES = (3, 16)
# Offers that share a batch cost far less, so in a burst a target's turn lasts for this many.
_OFFERS_PER_TURN = 4
# Shared by all rounds whose wave is late. If there are many, the cause is most likely load.
_LATE_OFFERS = 256
_SHAPES = 1024
# The slowest first answer counts for at most this long, and for half as much after each half-life.
_SLOWEST, _HALF_LIFE = 1.0, 2.0


class Waves:
    def __init__(self) -> None:
        self._scores: LRUCache[Hashable, dict[Target, float]] = LRUCache(_SHAPES)
        self._last_winner: Target | None = None
        self._turns = itertools.count(1)
        self._slowest, self._timed_at = 0.0, 0.0

    def cut(
        self, round_: Round, group: Group, targets: list[Target], now: float, rounds: int
    ) -> list[Target]:
        """The next wave, out of the targets that are left. `rounds` is how many are open."""
        if round_.asked and round_.waves:
            size = max(WAVES[0], _LATE_OFFERS // rounds)
        else:
            size = WAVES[round_.waves] if round_.waves < len(WAVES) else len(targets)
        if len(targets) <= max(size, SMALL_FLEET):
            return targets
        since = now - self.usual(now) - round_.grace
        wave = [] if round_.waves else self._favourites(group, targets, since)
        round_.favourites += tuple(wave)
        for target in sorted(targets, key=attrgetter("turn")):
            if len(wave) == size:
                break
            if target not in wave and _responds(target, since) and self._takes_turn(target):
                wave.append(target)
        return wave or targets

    def timed(self, seconds: float, now: float) -> None:
        """From an offer to the first answer of its round."""
        self._slowest, self._timed_at = max(self.usual(now), min(seconds, _SLOWEST)), now

    def usual(self, now: float) -> float:
        """How long distance and load may delay even the quickest target of a wave."""
        return self._slowest * math.exp2(min(0, self._timed_at - now) / _HALF_LIFE)

    def learn(self, round_: Round, group: Group, winner: Target) -> None:
        self._last_winner = winner
        scores = self._scores.setdefault(group.shape, {})
        for target in (*round_.refused, *round_.declined, *round_.asked, *round_.bids):
            scores.pop(target, None)
        scores.update((target, round_.bids[target].score) for target in round_.with_room())

    def _favourites(self, group: Group, targets: list[Target], since: float) -> list[Target]:
        scores = self._scores.get(group.shape, {})
        best = max(filter(scores.__contains__, targets), key=scores.__getitem__, default=None)
        both = dict.fromkeys((best, self._last_winner))
        return [target for target in both if target in targets and _responds(target, since)]

    def _takes_turn(self, target: Target) -> bool:
        assert target.link
        batch_has_left = target.offers_in_turn and not target.link.unanswered
        if batch_has_left or target.offers_in_turn == _OFFERS_PER_TURN:
            target.turn, target.offers_in_turn = next(self._turns), 0
            return False
        target.offers_in_turn += 1
        return True


def _responds(target: Target, since: float) -> bool:
    return target.link is not None and not (target.link.unanswered and target.link.heard_at < since)
