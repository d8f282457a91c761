"""Takes one gang from its plan to the commit of all members.

They record their choices like any pods. No Commit is sent until all have, so whatever goes wrong
before that starts nothing.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from berth.api.decision import Decision
from berth.clock import Clock, Debounced, Timer
from berth.framework.plugin import Cycle
from berth.framework.verdicts import Refusal, Retry
from berth.link.v1 import link_pb2 as wire
from proxy.core.gangs.plans import Plan, is_waiting, next_plan
from proxy.core.gangs.search import Rebuffs, Search
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.observer import AnswerResult
from proxy.core.offering.decisions import clip, sum_up
from proxy.core.offering.desk import Offering
from proxy.core.offering.explanation import MAX_LENGTH, explain
from proxy.core.offering.rounds import Pick
from proxy.core.offering.surveys import Survey
from proxy.core.targets.fleet import Fleet, Target

# A review costs time for each member, and a new reason a write for each.
_REVIEW_PAUSE_PER_MEMBER = 0.00005
_TELLING_PAUSE, _TELLING_PAUSE_PER_MEMBER = 0.5, 0.01

# Called with whether the member may commit. If not, it never will.
Proceed = Callable[[bool], None]


class Surroundings(NamedTuple):
    clock: Clock
    fleet: Fleet
    offering: Offering
    advance: Callable[[Tracked], None]
    search_ids: Iterator[int]
    searches: dict[int, "Gang"]


@dataclass(eq=False)
class _Placing:
    target: Target
    picks: dict[Tracked, Pick | None]
    ready: dict[Tracked, Proceed] = field(default_factory=dict)


class Gang:
    def __init__(self, name: str, around: Surroundings) -> None:
        self.members: dict[Tracked, None] = {}
        self._name = name
        self._around = around
        self._clock = around.clock
        self._rebuffs = Rebuffs(around.offering.backoff_range)
        self._search: Search | None = None
        self._placing: _Placing | None = None
        self._last_placing: _Placing | None = None
        self._reason: tuple[str, Decision | None] | None = None
        self._review_soon = Debounced(around.clock, self._review)
        self._tell_soon = Debounced(around.clock, self._tell)
        self._timer: Timer | None = None

    @property
    def at_rest(self) -> bool:
        offered = self._search and (self._search.round.asked or self._search.round.bids)
        return not (offered or self._placing or self._review_soon.armed or self._tell_soon.armed)

    def changed(self) -> None:
        self._review_soon.trigger(len(self.members) * _REVIEW_PAUSE_PER_MEMBER)

    def answered(self, target: Target, answer: wire.GangAnswer) -> None:
        if self._search:
            self._search.answered(target, answer, self._clock.now())
            result: AnswerResult = "reserved" if answer.reservations else "refused"
            self._around.offering.observer.answered(target.key, result)
            self.changed()

    def room(self, target: Target) -> None:
        if self._search:
            self._search.room(target)
            self.changed()

    def ready(self, member: Tracked, proceed: Proceed) -> None:
        if not self._placing or member not in self._placing.picks:
            return proceed(False)
        self._placing.ready[member] = proceed
        self.changed()

    def _review(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._placing:
            return self._commit_or_undo(self._placing)
        waiting = list(filter(is_waiting, self.members))
        if not waiting or self._around.offering.paused:
            self._reason = None
            return self._end_search()
        plan = next_plan(list(self.members), waiting)
        if isinstance(plan, str):
            self._end_search()
            return self._say(plan, None)
        if not self._search or self._search.plan != plan:
            self._begin_search(plan)
        assert self._search
        self._pursue(self._search)

    def _begin_search(self, plan: Plan) -> None:
        self._end_search()
        if last := self._last_placing:
            self._last_placing = None
            decisions = (m.applicant.decision for m in plan.members if m in last.picks)
            if undone := next((d.refusal for d in decisions if d and d.refusal), ""):
                reason = undone.removeprefix(f"{last.target.key}: ")
                self._rebuffs.add(last.target, reason, self._clock.now())
            else:
                self._rebuffs.strikes.pop(last.target, None)
        around = self._around
        self._search = Search(next(around.search_ids), plan, around.fleet, self._rebuffs)
        around.searches[self._search.id] = self

    def _end_search(self) -> None:
        if search := self._search:
            self._search = None
            del self._around.searches[search.id]
            search.end()

    def _pursue(self, search: Search) -> None:
        now, round_, group = self._clock.now(), search.round, search.group
        survey = search.step(now)
        due = search.due()
        if round_.decide_at() <= now:
            winner = round_.winner(
                group, self._around.fleet, Cycle(search.lead.uid, group.template)
            )
            if not isinstance(winner, Refusal):
                return self._place(search, survey, winner)
            for target in list(round_.bids):
                self._rebuffs.add(target, winner.reason, now)
        elif not (round_.asked or round_.bids):
            reason = search.at_fault + explain(group, survey.reasons, survey.refusal)
            self._tell_of_decision(search, None)
            self._say(reason, sum_up(round_, group, survey, None, survey.refusal))
            if survey.refusal and survey.refusal.retry is not Retry.ON_ROOM:
                search.retry_templates(survey.refusal)
                due = now + self._rebuffs.backoff_range[1]
        if due < math.inf:
            self._timer = self._clock.after(max(0.001, due - now), self.changed)

    def _place(self, search: Search, survey: Survey, target: Target) -> None:
        offering = self._around.offering
        decision = sum_up(search.round, search.group, survey, target, None)
        self._tell_of_decision(search, target)
        places = zip(
            search.plan.members.items(), search.attempts, search.nodes[target], strict=True
        )
        search.end(but=target)
        self._reason = None
        self._placing = placing = _Placing(target, dict.fromkeys(search.plan.members))
        for (member, group), attempt, reservation in places:
            chosen = replace(decision.verdicts[0], node=clip(reservation.node))
            verdicts = (chosen, *decision.verdicts[1:])
            member.applicant.decision = replace(decision, uid=member.uid, verdicts=verdicts)
            offering.award(
                member.applicant, group, target, attempt, Cycle(member.uid, group.template)
            )
            # Or a large gang would keep all other pods from being offered.
            offering.land(member.applicant)
            placing.picks[member] = member.applicant.pick
        self.changed()

    def _tell_of_decision(self, search: Search, target: Target | None) -> None:
        if on_decided := self._around.offering.on_decided:
            for member, group in search.plan.members.items():
                on_decided(member.applicant, search.round, group, target)

    def _commit_or_undo(self, placing: _Placing) -> None:
        whole = all(
            pick and member.applicant.pick is pick and pick.link is placing.target.link
            for member, pick in placing.picks.items()
        )
        if whole and len(placing.ready) < len(placing.picks):
            return
        self._placing, self._last_placing = None, placing
        for member, pick in placing.picks.items():
            if not whole and pick and member.applicant.pick is pick:
                self._around.offering.withdraw(member.applicant)
            if proceed := placing.ready.get(member):
                proceed(whole)
            if not whole:
                self._around.advance(member)
        self._end_search()
        self.changed()

    def _say(self, reason: str, decision: Decision | None) -> None:
        self._reason = f"Gang {self._name}: {reason}"[:MAX_LENGTH], decision
        size = max(m.gang.size for m in self.members if m.gang)
        self._tell_soon.trigger(_TELLING_PAUSE + size * _TELLING_PAUSE_PER_MEMBER)

    def _tell(self) -> None:
        if not self._reason:
            return
        message, decision = self._reason
        for member in list(filter(is_waiting, self.members)):
            if member.applicant.message != message:
                member.applicant.message = message
                member.applicant.decision = (
                    replace(decision, uid=member.uid)
                    if decision
                    else Decision(member.uid, refusal=clip(message))
                )
                self._around.advance(member)
