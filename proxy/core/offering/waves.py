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

from proxy.core.offering.group import Group
from proxy.core.offering.rounds import Round
from proxy.core.targets.fleet import Target

# No more open targets than this are all asked at once.
SMALL_FLEET = 8
# The sizes of a round's first waves. The next has all the rest.
WAVES = (3, 16)
# Offers that share a batch cost far less, so in a burst a target's turn lasts for this many.
_OFFERS_PER_TURN = 4
# Waves are late if targets are silent, or if all is overloaded and more offers would do harm.
# So late waves draw on a budget of offers, which time and timely rounds refill.
_BUDGET, _REFILL_PER_SECOND, _REFILL_PER_ROUND = 256.0, 16.0, 0.5
_SHAPES = 1024
# The slowest first answer counts for at most this long, and for half as much after each half-life.
_SLOWEST, _HALF_LIFE = 5.0, 2.0


class Waves:
    def __init__(self) -> None:
        self._scores: LRUCache[Hashable, dict[Target, float]] = LRUCache(_SHAPES)
        self._last_winner: Target | None = None
        self._turns = itertools.count(1)
        self._slowest, self._timed_at = 0.0, 0.0
        self._budget, self._refilled_at = _BUDGET, 0.0

    def cut(self, round_: Round, group: Group, targets: list[Target], now: float) -> list[Target]:
        """Out of the targets that are left, once all that were asked have answered."""
        size = WAVES[round_.waves] if round_.waves < len(WAVES) else len(targets)
        if len(targets) <= max(size, SMALL_FLEET):
            return targets
        targets = self._responsive(round_, targets, now) or targets
        favourites = [] if round_.waves else self._favourites(group, targets)
        round_.favourites += tuple(favourites)
        return self._fill(favourites, targets, size)

    def late(self, round_: Round, targets: list[Target], now: float, rounds: int) -> list[Target]:
        """While some have yet to answer. It may be empty. `rounds` is how many are open."""
        refill = (now - self._refilled_at) * _REFILL_PER_SECOND
        self._budget, self._refilled_at = min(_BUDGET, self._budget + refill), now
        size = min(int(self._budget), max(WAVES[0], int(self._budget) // rounds))
        wave = self._fill([], self._responsive(round_, targets, now), size) if size else []
        self._budget -= len(wave)
        return wave

    def timed(self, seconds: float, now: float) -> None:
        """From an offer to the first answer of its round."""
        self._slowest, self._timed_at = max(self.usual(now), min(seconds, _SLOWEST)), now

    def usual(self, now: float) -> float:
        """How long distance and load may delay even the quickest target of a wave."""
        return self._slowest * math.exp2(min(0, self._timed_at - now) / _HALF_LIFE)

    def learn(self, round_: Round, group: Group, winner: Target) -> None:
        self._last_winner = winner
        self._budget += 0 if round_.hurried else _REFILL_PER_ROUND
        scores = self._scores.setdefault(group.shape, {})
        for target in (*round_.refused, *round_.declined, *round_.asked, *round_.bids):
            scores.pop(target, None)
        scores.update((target, round_.bids[target].score) for target in round_.with_room())

    def _responsive(self, round_: Round, targets: list[Target], now: float) -> list[Target]:
        since = now - self.usual(now) - round_.grace
        return [t for t in targets if t.link and (not t.link.unanswered or t.link.heard_at > since)]

    def _favourites(self, group: Group, targets: list[Target]) -> list[Target]:
        scores = self._scores.get(group.shape, {})
        best = max(filter(scores.__contains__, targets), key=scores.__getitem__, default=None)
        return [t for t in dict.fromkeys((best, self._last_winner)) if t and t in targets]

    def _fill(self, wave: list[Target], targets: list[Target], size: int) -> list[Target]:
        """With the targets whose turn it is."""
        passed: list[Target] = []
        for target in sorted(targets, key=attrgetter("turn")):
            if len(wave) == size:
                break
            if target not in wave:
                (wave if self._takes_turn(target) else passed).append(target)
        return wave + passed[: size - len(wave)]

    def _takes_turn(self, target: Target) -> bool:
        assert target.link
        batch_has_left = target.offers_in_turn and not target.link.unanswered
        if batch_has_left or target.offers_in_turn == _OFFERS_PER_TURN:
            target.turn, target.offers_in_turn = next(self._turns), 0
            return False
        target.offers_in_turn += 1
        return True
