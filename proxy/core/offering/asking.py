"""Which targets a round asks next (step 2)."""

import math
from collections.abc import Iterator, Sized

from berth.clock import Clock
from berth.framework.verdicts import Refusal, Retry
from berth.link.v1 import link_pb2 as wire
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.doubts import Doubts
from proxy.core.offering.group import Group
from proxy.core.offering.register import Groups
from proxy.core.offering.rounds import Asked, Round
from proxy.core.offering.waves import SMALL_FLEET, Waves
from proxy.core.targets.fleet import Fleet, Target

MAX_UNANSWERED = 1024
# A filter wait below this could be used up while the offer gathers with others.
_SHORT_WAIT_SECONDS = 2.0


class Asking:
    def __init__(
        self,
        clock: Clock,
        fleet: Fleet,
        groups: Groups,
        doubts: Doubts,
        turns: Iterator[int],
        rounds: Sized,
    ) -> None:
        self.waves = Waves()
        self._clock = clock
        self._fleet = fleet
        self._groups = groups
        self._doubts = doubts
        self._turns = turns
        self._rounds = rounds

    def ask(self, applicant: Applicant, round_: Round, group: Group, again: bool) -> None:
        now = self._clock.now()
        if round_.asked and now < round_.widen_at < math.inf:
            return
        round_.widen_at = math.inf
        busy = {*round_.asked, *round_.bids, *round_.timed_out, *(() if again else round_.declined)}
        busy.update(round_.set_aside)
        afresh = not (round_.asked or round_.bids or round_.set_aside)
        if afresh and round_.shifting:
            self._fleet.offered.set_chosen(applicant.pod.metadata, None)
        survey = round_.survey = group.survey(self._fleet)
        targets = [target for target in survey.open if target not in busy] if busy else survey.open
        if afresh and (survey.preferences or round_.preferred):
            round_.set_ranks(survey, self._fleet)
        if round_.ranks:
            targets = self._most_preferred(applicant, round_, group, targets)
        elif self._doubts.by_target:
            targets = [t for t in targets if t not in self._doubts.by_target] or targets
        if not targets:
            return
        # Or a burst would all be offered to the one target that is behind, and then again.
        skewed = [] if round_.ranks else [t for t in survey.skewed if t not in busy]
        if (round_.waves or len(targets) + len(skewed) > SMALL_FLEET) and group.goes_in_waves:
            targets = self._next_wave(round_, group, targets, skewed, now)
        else:
            targets = self._sample(group, targets) + skewed
        for target in targets:
            self._offer(applicant, round_, group, target, now)
        if any(asked.wait.seconds < _SHORT_WAIT_SECONDS for asked in round_.asked.values()):
            for target in round_.asked:
                if target.link:
                    target.link.hurry()

    def _next_wave(
        self, round_: Round, group: Group, targets: list[Target], skewed: list[Target], now: float
    ) -> list[Target]:
        if round_.waves and round_.asked:
            wave = self.waves.late(round_, targets, now, len(self._rounds))
            round_.hurried = round_.hurried or bool(wave)
        else:
            wave = self.waves.cut(round_, group, targets, now)
            round_.waves += len(wave) < len(targets)
        round_.waved_at = now
        if len(wave) < len(targets):
            round_.widen_at = now + self.waves.usual(now) + round_.grace
        elif skewed:
            wave = wave + self.waves.cut(round_, group, skewed, now)
        return wave

    def _sample(self, group: Group, targets: list[Target]) -> list[Target]:
        """The rest are asked if these all refuse."""
        enough = group.profile.plugins.sample_size(len(self._fleet.targets))
        if len(targets) <= enough:
            return targets
        start = next(self._turns) * enough % len(targets)
        return (targets[start:] + targets[:start])[:enough]

    def _offer(
        self, applicant: Applicant, round_: Round, group: Group, target: Target, now: float
    ) -> None:
        link = target.link
        assert link
        if link.unanswered >= MAX_UNANSWERED:
            return self.decline(round_, group, target, f"{MAX_UNANSWERED} offers await its answer")
        wait = group.profile.wait_for(target, group.wishes)
        round_.asked[target] = Asked(now + wait.seconds, wait, link.releases)
        if not link.unanswered:
            link.heard_at = now
        link.unanswered += 1
        name = applicant.pod.metadata.name
        offer = group.offer(target, round_.attempt, name, applicant.avoid_nodes)
        link.send(wire.ProxyMessage(offer=offer))

    def decline(self, round_: Round, group: Group, target: Target, reason: str) -> None:
        round_.declined[target] = reason
        self._groups.remember(group, target, Refusal(reason, Retry.TEMPLATE_LATER))

    def _most_preferred(
        self, applicant: Applicant, round_: Round, group: Group, targets: list[Target]
    ) -> list[Target]:
        waited = self._clock.now() - applicant.attempt_at
        swamped = [t for t in targets if t.link and t.link.unanswered >= MAX_UNANSWERED]
        doubted = [t for t in self._doubts.of(group) if t not in targets and not round_.holds(t)]
        awaited = [
            target
            for target in (*swamped, *doubted)
            if waited < group.profile.wait_for(target, group.wishes).seconds
        ]
        targets = [target for target in targets if target not in awaited]
        at_hand = round_.best_rank((*round_.asked, *round_.with_room()))
        best = min(at_hand, round_.best_rank(targets))
        round_.deferring = round_.best_rank(awaited) < best and bool(targets or swamped)
        targets = [target for target in targets if round_.rank(target) == best]
        if round_.deferring or (best == at_hand and (round_.has_room or round_.shifting)):
            return []
        if round_.shifting and targets:
            targets = [targets[next(self._turns) % len(targets)]]
            self._fleet.offered.set_chosen(applicant.pod.metadata, targets[0].key)
        return targets
