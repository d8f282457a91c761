"""Runs the rounds: takes the answers, keeps the time, and says when one is over."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

from berth.clock import Clock
from berth.framework.verdicts import Refusal, Retry
from berth.link.refusals import from_wire
from berth.link.v1 import link_pb2 as wire
from proxy.core.observer import AnswerResult
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.asking import Asking
from proxy.core.offering.decisions import clip
from proxy.core.offering.doubts import Doubts
from proxy.core.offering.group import Group
from proxy.core.offering.line import Line
from proxy.core.offering.register import Groups, stop_watching
from proxy.core.offering.rounds import NO_ANSWER, Round, release
from proxy.core.targets.fleet import Fleet, Target, key_of_node

# A pod that has no reservation after this long lingers, and stops counting as in flight.
PATIENCE = 0.25
_DEFERRAL_SECONDS = 1.0


class Bidding:
    def __init__(
        self,
        clock: Clock,
        fleet: Fleet,
        groups: Groups,
        line: Line,
        turns: Iterator[int],
        over: Callable[[Applicant, Round, Group], None],
        heard: Callable[[str, AnswerResult], None],
    ) -> None:
        """`over` gets a round that has nothing more to wait for, and must `end` it."""
        self.in_round: dict[str, Applicant] = {}
        # By namespace, the groups whose spread was judged since the census last changed.
        self.skewed: dict[str, dict[Group, None]] = {}
        self._clock = clock
        self._fleet = fleet
        self._groups = groups
        self._line = line
        self._over = over
        self._heard = heard
        self._lingering: dict[Group, dict[Applicant, None]] = {}
        self._doubts = Doubts(
            clock,
            lambda: (a.round for a in self.in_round.values() if a.round),
            lambda group, target: groups.reopen(group, target, 1),
            self.wake_lingering,
        )
        self._asking = Asking(clock, fleet, groups, self._doubts, turns, self.in_round)
        self.waves = self._asking.waves

    def start(self, applicant: Applicant, group: Group, snapshot: str) -> None:
        attempt = applicant.next_attempt(self._clock.now())
        # A pod whose delegate is being replaced is bound already, and would best stay there.
        bound_to = key_of_node(applicant.pod.view.spec.node_name)
        applicant.round = Round(attempt, group.profile.grace, bound_to, snapshot)
        self.in_round[attempt.pod_uid] = applicant
        self._line.in_flight.add(applicant)
        self._review(applicant)

    def answered(self, target: Target, answer: wire.Answer) -> None:
        assert target.link
        target.link.unanswered -= 1
        now = target.link.heard_at = self._clock.now()
        refusal = None if answer.HasField("reservation") else from_wire(answer.refusal)
        group = self._groups.by_id.get(answer.template_id)
        self._heard(target.key, "refused" if refusal else "reserved")
        if group:
            group.pre_bind_waits[target] = clip(answer.pre_bind_wait)
            if group.prefers:
                self._weigh(group, target, answer.attempt, refusal)
        if refusal and group:
            self._groups.remember(group, target, refusal)
        elif refusal and refusal.retry is Retry.ON_ROOM:
            stop_watching(target, answer.template_id)

        applicant = self.in_round.get(answer.attempt.pod_uid)
        if not applicant or not (round_ := applicant.round) or not (group := applicant.group):
            return
        if round_.attempt.number != answer.attempt.number or target not in round_.asked:
            return
        asked = round_.asked.pop(target)
        if round_.waves and not (round_.bids or round_.refused or round_.declined):
            self.waves.timed(now - asked.deadline + asked.wait.seconds, now)
        if not refusal:
            round_.bid(target, answer.reservation, now)
            if round_.has_room:
                self._stop_lingering(applicant, group)
        elif refusal.retry is not Retry.ON_ROOM:
            round_.declined[target] = refusal.reason
        else:
            round_.refused[target] = refusal.reason
        self._review(applicant)

    def link_lost(self, target: Target) -> None:
        """Its reservations and its watch for room ended with the stream."""
        self._groups.forget_refusals(target)
        for applicant in list(self.in_round.values()):
            if round_ := applicant.round:
                round_.asked.pop(target, None)
                round_.bids.pop(target, None)
                round_.set_aside.pop(target, None)
                self._review(applicant)

    def wake_lingering(self, group: Group, pods: int | None = None) -> None:
        # Pods that wait for a silent target must not miss room in another.
        for applicant in list(itertools.islice(self._lingering.get(group, ()), pods)):
            self._stop_lingering(applicant, group)
            self._review(applicant, ask_again=True)

    def end(self, applicant: Applicant, group: Group) -> None:
        if round_ := applicant.round:
            applicant.round = None
            del self.in_round[round_.attempt.pod_uid]
            self._stop_lingering(applicant, group)
            if round_.timer:
                round_.timer.cancel()
            for target in (*round_.asked, *round_.bids, *round_.set_aside):
                release(target, round_.attempt)
            round_.bids.clear()
            round_.set_aside.clear()
            if round_.shifting:
                self._fleet.offered.set_chosen(applicant.pod.metadata, None)

    def _weigh(
        self, group: Group, target: Target, attempt: wire.Attempt, refusal: Refusal | None
    ) -> None:
        if not refusal:
            self._doubts.reserved(group, target)
        elif refusal.retry is Retry.ON_ROOM:
            applicant = self.in_round.get(attempt.pod_uid)
            round_ = applicant.round if applicant else None
            asked = round_.asked.get(target) if round_ and round_.attempt == attempt else None
            self._doubts.full(group, target, asked)

    def _review(self, applicant: Applicant, *, ask_again: bool = False) -> None:
        """Moves the round on as far as it can go now, and sets its timer for the rest."""
        round_, group = applicant.round, applicant.group
        if not round_ or not group:
            return
        now = self._clock.now()
        for target in round_.overdue(now):
            reason = f"{NO_ANSWER} ({round_.asked.pop(target).wait})"
            round_.timed_out.add(target)
            self._heard(target.key, "timeout")
            release(target, round_.attempt)
            self._asking.decline(round_, group, target, reason)
        if group.spreads:
            round_.sort_bids(group.screen(self._fleet).allowed)
            self.skewed.setdefault(group.namespace, {})[group] = None
        for target in [t for t in round_.bids if t.deleted or t.cordoned or t.problem]:
            del round_.bids[target]
            release(target, round_.attempt)

        has_room = round_.has_room
        round_.deferring = False
        if (not has_room and (ask_again or not round_.asked)) or (group.spreads and round_.ranks):
            self._asking.ask(applicant, round_, group, ask_again)
            if not round_.asked and round_.widen_at < math.inf:
                # The whole wave had too many offers.
                return self._review(applicant)
        if not round_.asked and not round_.bids and not round_.deferring:
            return self._over(applicant, round_, group)
        if (due := round_.decide_at()) <= now:
            return self._over(applicant, round_, group)
        if has_room and due == math.inf:
            # It waits for the target that it prefers.
            self._line.land(applicant)

        due = min([due, *(asked.deadline for asked in round_.asked.values())])
        if not has_room and applicant not in self._lingering.get(group, ()):
            # Or under load ever more pods would be offered, each to targets of its own.
            due = min(due, now + PATIENCE + (self.waves.usual(now) if round_.waves else 0))
        if round_.deferring:
            self._lingering.setdefault(group, {})[applicant] = None
            due = min(
                due, now + (PATIENCE if applicant in self._line.in_flight else _DEFERRAL_SECONDS)
            )
        widens = not has_room and round_.widen_at < due
        due = round_.widen_at if widens else due
        if due != round_.due:
            if round_.timer:
                round_.timer.cancel()
            fired = partial(self._timer_fired, applicant, widens)
            round_.timer, round_.due = self._clock.after(due - now, fired), due

    def _timer_fired(self, applicant: Applicant, widens: bool) -> None:
        if (round_ := applicant.round) and (group := applicant.group):
            round_.due = math.inf
            if not (round_.has_room or widens):
                self._lingering.setdefault(group, {})[applicant] = None
                self._line.land(applicant)
            self._review(applicant, ask_again=True)

    def _stop_lingering(self, applicant: Applicant, group: Group) -> None:
        if lingering := self._lingering.get(group):
            lingering.pop(applicant, None)
            if not lingering:
                del self._lingering[group]
