"""Where the rest of the proxy hands in a pod, and gets a pick or a reason for it."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import msgspec

from berth.clock import Clock
from berth.framework.plugin import Cycle
from berth.framework.verdicts import Refusal, Retry
from berth.link.v1 import link_pb2 as wire
from proxy.core.observer import AttemptResult, Observer
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.bidding import Bidding
from proxy.core.offering.decisions import clip, sum_up
from proxy.core.offering.explanation import explain, gist
from proxy.core.offering.group import Group, ProxyProfile
from proxy.core.offering.line import Line
from proxy.core.offering.register import Groups
from proxy.core.offering.rounds import Pick, Round, release
from proxy.core.offering.waking import Waking
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import Fleet, Target


class Offering:
    def __init__(
        self,
        clock: Clock,
        fleet: Fleet,
        profiles: Mapping[str, ProxyProfile],
        backoff_range: tuple[float, float],
    ) -> None:
        # Called with a pod's UID when it has an approved pick, or a new message.
        self.on_outcome: Callable[[str], None] = lambda _: None
        # Called as a pod's attempt is decided, while its round is still whole.
        self.on_decided: Callable[[Applicant, Round, Group, Target | None], None] | None = None
        self.observer = Observer()
        self.backoff_range = backoff_range
        self._clock = clock
        self._fleet = fleet
        self._turns = itertools.count(1)
        self._groups = Groups(clock, profiles, backoff_range)
        self._line = Line(clock, backoff_range, self._start)
        self._bidding = Bidding(
            clock,
            fleet,
            self._groups,
            self._line,
            self._turns,
            self._conclude,
            lambda key, result: self.observer.answered(key, result),
        )
        self._waking = Waking(clock, fleet, self._groups, self._line, self._bidding, self._abandon)
        self.policies = self._waking.policies

    @property
    def paused(self) -> bool:
        return self._line.paused

    @property
    def in_flight(self) -> int:
        return len(self._line.in_flight)

    def pending(self) -> dict[str, int]:
        return self._line.queue.sizes()

    def is_parked(self, applicant: Applicant) -> bool:
        return self._line.queue.is_parked(applicant)

    def set_paused(self, paused: bool) -> None:
        """While paused, pods are queued and not offered."""
        self._line.set_paused(paused)

    def submit(self, applicant: Applicant, pod: SourcePod) -> None:
        """Queues the pod. If it is queued already, it starts over only if it was edited."""
        if (
            applicant.group
            and applicant.pod is pod
            and applicant.group.standing == applicant.standing
        ):
            return
        applicant.pod = pod
        group = self._groups.join(pod, applicant.standing, applicant.brings)
        if group is applicant.group:
            return self._groups.leave(group)
        self.withdraw(applicant)
        applicant.group = group
        applicant.queued_at = applicant.queued_at or self._clock.now()
        key = group.profile.plugins.sort_key(pod.view)
        if isinstance(key, Refusal):
            group.template.refusal, key = key, ()
        self._line.queue.add(applicant, key)

    def withdraw(self, applicant: Applicant) -> None:
        if group := applicant.group:
            self._abandon(applicant, group)
            self._line.queue.remove(applicant)
            self._leave(group)
            applicant.group, applicant.message, applicant.decision = None, "", None
            self._waking.wake(group, 1)

    def _leave(self, group: Group) -> None:
        self._groups.leave(group)
        if not group.members and group.spreads:
            self._bidding.skewed.get(group.namespace, {}).pop(group, None)

    def answered(self, target: Target, answer: wire.Answer) -> None:
        self._bidding.answered(target, answer)

    def room(self, target: Target, room: wire.Room) -> None:
        if group := self._groups.by_id.get(room.template_id):
            self._groups.reopen(group, target, max(1, room.pods))

    def link_lost(self, target: Target) -> None:
        self._bidding.link_lost(target)

    def award(
        self,
        applicant: Applicant,
        group: Group,
        target: Target,
        attempt: wire.Attempt,
        cycle: Cycle,
    ) -> None:
        """Makes the target's reservation the pod's pick."""
        assert target.link
        target.last_chosen, cycle.place, cycle.row = next(self._turns), target.key, target.row
        applicant.pick = Pick(target, target.link, attempt, cycle)
        self._fleet.census.set_chosen(applicant.pod.metadata, target.key)
        applicant.message = ""
        self._line.in_flight.add(applicant)
        # Where one pod of the group found room, more may.
        if group.spreads:
            # Its lingering pods may hold reservations, and each would be chosen inside this call.
            self._clock.after(0, partial(self._waking.wake, group, 2))
        else:
            self._waking.wake(group, 2)
        group.profile.plugins.approve(cycle, partial(self._approved, applicant, group))
        if applicant.pick and not applicant.pick.approved:
            self._line.land(applicant)

    def commit(self, applicant: Applicant, pick: Pick) -> None:
        pick.committed = True
        pick.link.send(wire.ProxyMessage(commit=pick.attempt))
        self._line.land(applicant)

    def bound(self, applicant: Applicant) -> None:
        if (group := applicant.group) and (pick := applicant.pick) and pick.committed:
            applicant.pick = None
            self._fleet.census.set_chosen(applicant.pod.metadata, None)
            group.strikes.pop(pick.target, None)
            group.profile.plugins.post_bind(pick.cycle)
            self._count(applicant, group, "scheduled")
            self.observer.placed(self._clock.now() - applicant.queued_at)
            applicant.queued_at = 0.0
        self.withdraw(applicant)

    def give_up_pick(self, applicant: Applicant, refusal: Refusal) -> None:
        """The pick came to nothing, for certain."""
        group, pick = applicant.group, applicant.pick
        if not group or not pick:
            return
        self._abandon(applicant, group)
        self._count(applicant, group, "error")
        if applicant.decision:
            undone = clip(f"{pick.target.key}: {refusal.reason}")
            applicant.decision = msgspec.structs.replace(applicant.decision, refusal=undone)
        if refusal.retry is Retry.POD_LATER:
            applicant.message = f"{pick.target.key}: {refusal.reason}"
            self._line.queue.back_off(applicant)
        else:
            self._groups.remember(group, pick.target, replace(refusal, retry=Retry.TEMPLATE_LATER))
            self._line.queue.activate(applicant)

    def land(self, applicant: Applicant) -> None:
        """Stops counting the pod as in flight."""
        self._line.land(applicant)

    def _start(self, applicant: Applicant) -> None:
        group = applicant.group
        assert group
        snapshot = group.follow_policy(self._fleet) if group.wishes.policy else ""
        if group.wishes.gang:
            # Its gang offers it. Whatever wakes it may be news to the gang.
            self._line.queue.park(applicant, group)
            return self.on_outcome(applicant.pod.metadata.uid)
        self._bidding.start(applicant, group, snapshot)

    def _conclude(self, applicant: Applicant, round_: Round, group: Group) -> None:
        if not round_.bids:
            return self._turn_away(applicant, round_, group)
        cycle = Cycle(round_.attempt.pod_uid, group.template)
        target = round_.winner(group, self._fleet, cycle)
        if isinstance(target, Refusal):
            return self._turn_away(applicant, round_, group, target)
        # A spread's verdicts change with each pod that is placed.
        survey = round_.survey if round_.survey and not group.spreads else group.survey(self._fleet)
        applicant.decision = sum_up(round_, group, survey, target, None)
        if self.on_decided:
            self.on_decided(applicant, round_, group, target)
        if round_.waves:
            self._bidding.waves.learn(round_, group, target)
        del round_.bids[target]
        self._bidding.end(applicant, group)
        self.award(applicant, group, target, round_.attempt, cycle)

    def _approved(self, applicant: Applicant, group: Group, refusal: Refusal | None) -> None:
        assert applicant.pick
        if refusal := refusal or group.profile.plugins.pre_bind(applicant.pick.cycle):
            self.give_up_pick(applicant, replace(refusal, retry=Retry.POD_LATER))
        else:
            applicant.pick.approved = True
        self.on_outcome(applicant.pod.metadata.uid)

    def _turn_away(
        self, applicant: Applicant, round_: Round, group: Group, fault: Refusal | None = None
    ) -> None:
        survey = group.survey(self._fleet)
        own = {target: round_.declined.get(target, "refused") for target in survey.open}
        overall = fault or survey.refusal
        applicant.message = explain(group, survey.reasons | own, overall)
        applicant.decision = sum_up(round_, group, survey, None, overall)
        if self.on_decided:
            self.on_decided(applicant, round_, group, None)
        self._abandon(applicant, group)
        self._count(applicant, group, "error" if fault else "unschedulable")
        if overall and overall.retry is not Retry.ON_ROOM:
            if overall is group.template.refusal:
                group.template = group.profile.plugins.prepare(applicant.pod.view)
            self._line.queue.back_off(applicant)
        elif survey.open:
            # Nothing would wake it for these targets, nor the rest of its group.
            self._line.queue.back_off(applicant)
            self._line.queue.wake(group, 1)
        else:
            self._line.queue.park(applicant, group)
            self._waking.retell_if_changed(group, gist(applicant.message))
        self.on_outcome(applicant.pod.metadata.uid)

    def _count(self, applicant: Applicant, group: Group, result: AttemptResult) -> None:
        seconds = self._clock.now() - applicant.attempt_at
        self.observer.attempted(group.profile.plugins.name, result, seconds)

    def _abandon(self, applicant: Applicant, group: Group) -> None:
        self._bidding.end(applicant, group)
        if pick := applicant.pick:
            applicant.pick = None
            self._fleet.census.set_chosen(applicant.pod.metadata, None)
            group.profile.plugins.unreserve(pick.cycle)
            if pick.may_release(applicant.pod.metadata.version):
                release(pick.target, pick.attempt)
        self._line.land(applicant)
