"""Offers one plan's members together, until a target has reserved for all (steps 2 to 4)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.clock import backoff
from berth.framework.verdicts import Refusal, Retry
from berth.link.refusals import from_wire
from berth.link.v1 import link_pb2 as wire
from proxy.core.gangs.plans import Plan
from proxy.core.offering.decisions import clip
from proxy.core.offering.group import Group
from proxy.core.offering.rounds import NO_ANSWER, Asked, Round
from proxy.core.offering.surveys import Survey
from proxy.core.offering.waking import SWEEP_SECONDS
from proxy.core.targets.fleet import Fleet, Link, Target

_TOO_OLD = "its candidate is too old to know of gangs"


class Rebuff(NamedTuple):
    reason: str
    # It ends with this link, or at this time.
    link: Link | None
    until: float


@dataclass(eq=False)
class Rebuffs:
    """The refusals that no report of room will end. They outlast a plan."""

    backoff_range: tuple[float, float]
    by_target: dict[Target, Rebuff] = field(default_factory=dict)
    strikes: dict[Target, int] = field(default_factory=dict)

    def add(self, target: Target, reason: str, now: float) -> None:
        strikes = self.strikes[target] = self.strikes.get(target, 0) + 1
        until = now + backoff(strikes, *self.backoff_range)
        self.by_target[target] = Rebuff(reason, target.link, until)


class Search:
    def __init__(self, number: int, plan: Plan, fleet: Fleet, rebuffs: Rebuffs) -> None:
        self.id = number
        self.plan = plan
        # Its profile, waits and preferences are the gang's.
        self.lead, self.group = next(iter(plan.members.items()))
        self.round = Round(wire.Attempt(pod_uid=self.lead.uid), self.group.profile.grace)
        self.attempts: list[wire.Attempt] = []
        self.nodes: dict[Target, list[wire.Reservation]] = {}
        # Begins a refusal of all targets that not every member shares.
        self.at_fault = ""
        self._fleet = fleet
        self._rebuffs = rebuffs
        self._full: dict[Target, Rebuff] = {}
        # The links that have heard of it.
        self._links: dict[Target, Link] = {}

    def step(self, now: float) -> Survey:
        """Asks whom it can."""
        round_ = self.round
        for target in round_.overdue(now):
            self._rebuffs.add(target, f"{NO_ANSWER} ({round_.asked[target].wait})", now)
        for table in (self._full, self._rebuffs.by_target):
            for target, rebuff in list(table.items()):
                if rebuff.until <= now or rebuff.link is not target.link:
                    del table[target]
        survey = round_.survey = self._survey()
        for target in [t for t in self._links if t not in survey.open and t not in self._full]:
            self.forget(target)
        for target in [t for t, link in self._links.items() if t.link is not link]:
            self.forget(target)
        if survey.open and not round_.bids:
            round_.set_ranks(survey, self._fleet)
            best = round_.best_rank(survey.open)
            targets = [target for target in survey.open if round_.rank(target) == best]
            # While one is silent, another may come to have room.
            if any(target not in round_.asked for target in targets):
                self._ask(list(dict.fromkeys((*targets, *round_.asked))), now)
        return survey

    def due(self) -> float:
        rebuffs = (*self._full.values(), *self._rebuffs.by_target.values())
        deadlines = (asked.deadline for asked in self.round.asked.values())
        return min([math.inf, self.round.decide_at(), *deadlines, *(r.until for r in rebuffs)])

    def answered(self, target: Target, answer: wire.GangAnswer, now: float) -> None:
        round_ = self.round
        if answer.number != round_.attempt.number or not round_.asked.pop(target, None):
            return
        self.group.pre_bind_waits[target] = clip(answer.pre_bind_wait)
        held = list(answer.reservations)
        if len(held) == len(self.attempts) and not any(each.handover for each in held):
            self.nodes[target] = held
            score = sum(each.score for each in held) / len(held)
            return round_.bid(target, wire.Reservation(score=score), now)
        refusal = from_wire(answer.refusal)
        if refusal.retry is Retry.ON_ROOM:
            self._full[target] = Rebuff(refusal.reason, target.link, now + SWEEP_SECONDS)
        else:
            self._rebuffs.add(target, refusal.reason or "its answer is incomplete", now)

    def room(self, target: Target) -> None:
        self._full.pop(target, None)

    def forget(self, target: Target) -> None:
        for table in (self.round.asked, self.round.bids, self.nodes, self._full):
            table.pop(target, None)
        if (link := self._links.pop(target, None)) and link is target.link:
            link.releases += 1
            link.send(wire.ProxyMessage(forget_gang=self.id))

    def end(self, but: Target | None = None) -> None:
        for target in [target for target in self._links if target is not but]:
            self.forget(target)

    def _ask(self, targets: list[Target], now: float) -> None:
        self.attempts = [member.applicant.next_attempt(now) for member in self.plan.members]
        self.round.attempt = self.attempts[0]
        for target in targets:
            assert target.link
            self._links[target] = target.link
            wait = self.group.profile.wait_for(target, self.group.wishes)
            self.round.asked.setdefault(target, Asked(now + wait.seconds, wait))
            for offer in self._offers(target):
                target.link.send(wire.ProxyMessage(gang_offer=offer))

    def _offers(self, target: Target) -> Iterator[wire.GangOffer]:
        for (member, group), attempt in zip(self.plan.members.items(), self.attempts, strict=True):
            name, avoid = member.pod.metadata.name, member.applicant.avoid_nodes
            yield wire.GangOffer(
                gang=self.id,
                number=self.round.attempt.number,
                members=len(self.attempts),
                started=bool(self.plan.home),
                offer=group.offer(target, attempt, name, avoid),
            )

    def _survey(self) -> Survey:
        """A target is open only if it is to every member."""
        # Each with the name of its oldest member.
        groups: dict[Group, str] = {}
        for member, group in self.plan.members.items():
            groups.setdefault(group, member.pod.metadata.name)
        for group in groups:
            if group.wishes.policy:
                group.follow_policy(self._fleet)
        surveys = [group.survey(self._fleet) for group in groups]
        self.at_fault = ""
        for name, survey in zip(groups.values(), surveys, strict=True):
            if survey.refusal:
                shared = all(other.refusal == survey.refusal for other in surveys)
                self.at_fault = "" if shared else f"member {name}: "
                return Survey([], {}, {}, survey.refusal)
        home, whole = self.plan.home, surveys[0]._replace(open=[], reasons={}, vetoes={})
        common = set(surveys[0].reasons.items())
        for survey in surveys[1:]:
            common.intersection_update(survey.reasons.items())
        for name, survey in reversed(list(zip(groups.values(), surveys, strict=True))):
            # A spread has no say once the gang has started.
            excused = survey.skewed if home else ()
            for target, why in survey.reasons.items():
                if target not in excused:
                    whose = "" if (target, why) in common else f"member {name}: "
                    whole.reasons[target] = whose + why
                    if by := survey.vetoes.get(target):
                        whole.vetoes[target] = {plugin: whose + by[plugin] for plugin in by}
        for target in self._fleet.targets:
            if not target.serves(self.group.namespace):
                continue
            if home and target.key != home:
                whole.reasons[target] = f"the gang has started in {home}"
            elif target in whole.reasons:
                self._full.pop(target, None)
            elif rebuff := self._full.get(target) or self._rebuffs.by_target.get(target):
                whole.reasons[target] = rebuff.reason
            elif target.link and target.link.welcome.gangs:
                whole.open.append(target)
            else:
                whole.reasons[target] = _TOO_OLD
        return whole

    def retry_templates(self, refusal: Refusal) -> None:
        """After a plugin's fault, which may not come again."""
        for member, group in self.plan.members.items():
            if group.template.refusal is refusal:
                group.template = group.profile.plugins.prepare(member.pod.view)
