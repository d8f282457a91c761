"""Takes waiting pods from the queue to a winning reservation, or to a reason (steps 2 to 4)."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from berth.api.decision import Decision
from berth.clock import Clock, Debounced
from berth.framework.plugin import Cycle
from berth.framework.queue import SchedulingQueue
from berth.framework.verdicts import Refusal, Retry
from berth.kube.objects import Json
from berth.link.refusals import from_wire
from berth.link.v1 import link_pb2 as wire
from proxy.core.decisions import clip, sum_up
from proxy.core.doubts import Doubts
from proxy.core.explanation import explain, gist
from proxy.core.fleet import Fleet, Target, key_of_node
from proxy.core.groups import Group, Groups, ProxyProfile, Standing, stop_watching
from proxy.core.observer import AttemptResult, Observer
from proxy.core.pods import SourcePod
from proxy.core.policies import Policies
from proxy.core.rounds import NO_ANSWER, Asked, Pick, Round, release

# Pods between offer and commit. Each may hold a node in every target.
MAX_IN_FLIGHT = 256
# A pod that has no reservation after this long lingers, and stops counting as in flight.
PATIENCE = 0.25
MAX_UNANSWERED = 1024
# Remembered refusals are dropped this often, for changes that no target can see.
SWEEP_SECONDS = 300.0
_STARTS_PER_TURN = 512
_DEFERRAL_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Applicant:
    """A pod's part in offering. It is in the queue exactly while it has a group."""

    pod: SourcePod
    attempt: int = 0
    avoid_nodes: tuple[str, ...] = ()
    standing: Standing | None = None
    # What would follow it, as far as that bears on a target's answer.
    brings: Json = field(default_factory=dict)
    group: Group | None = None
    round: Round | None = None
    pick: Pick | None = None
    # Why it waits.
    message: str = ""
    decision: Decision | None = None
    queued_at: float = 0.0
    attempt_at: float = 0.0

    @property
    def committed(self) -> bool:
        return self.pick is not None and self.pick.committed

    def next_attempt(self, now: float) -> wire.Attempt:
        self.attempt = max(self.attempt, self.pod.choice.attempt if self.pod.choice else 0) + 1
        self.attempt_at = now
        return wire.Attempt(pod_uid=self.pod.metadata.uid, number=self.attempt)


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
        self.observer = Observer()
        self.backoff_range = backoff_range
        self._clock = clock
        self._fleet = fleet
        self._start_soon = Debounced(clock, self._start_rounds)
        self._queue = SchedulingQueue[Applicant](clock, self._start_soon.trigger, backoff_range)
        self._groups = Groups(clock, profiles, backoff_range, self._wake)
        self._in_round: dict[str, Applicant] = {}
        self._doubts = Doubts(
            clock,
            lambda: (a.round for a in self._in_round.values() if a.round),
            lambda group, target: self._groups.reopen(group, target, 1),
            self._wake_lingering,
        )
        self._in_flight: set[Applicant] = set()
        self._lingering: dict[Group, dict[Applicant, None]] = {}
        self._turns = itertools.count(1)
        self.paused = False
        # By namespace, the groups whose spread was judged since the census last changed.
        self._skewed: dict[str, dict[Group, None]] = {}
        self.policies = Policies(clock, fleet, self._policy_changed)
        fleet.on_change = Debounced(clock, self._wake_all).trigger
        fleet.on_new_terms = self._forget_refusals
        fleet.census.on_change = self._census_changed
        clock.after(SWEEP_SECONDS, self._sweep)

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def pending(self) -> dict[str, int]:
        return self._queue.sizes()

    def set_paused(self, paused: bool) -> None:
        """While paused, pods are queued and not offered."""
        self.paused = paused
        self._start_soon.trigger()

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
        self._queue.add(applicant, key)

    def withdraw(self, applicant: Applicant) -> None:
        if group := applicant.group:
            self._abandon(applicant, group)
            self._queue.remove(applicant)
            self._leave(group)
            applicant.group, applicant.message, applicant.decision = None, "", None
            self._wake(group, 1)

    def _leave(self, group: Group) -> None:
        self._groups.leave(group)
        if not group.members and group.spreads:
            self._skewed.get(group.namespace, {}).pop(group, None)

    def commit(self, applicant: Applicant, pick: Pick) -> None:
        pick.committed = True
        pick.link.send(wire.ProxyMessage(commit=pick.attempt))
        self.land(applicant)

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
            self._queue.back_off(applicant)
        else:
            self._groups.remember(group, pick.target, replace(refusal, retry=Retry.TEMPLATE_LATER))
            self._queue.activate(applicant)

    def answered(self, target: Target, answer: wire.Answer) -> None:
        assert target.link
        target.link.unanswered -= 1
        refusal = None if answer.HasField("reservation") else from_wire(answer.refusal)
        group = self._groups.by_id.get(answer.template_id)
        self.observer.answered(target.key, "refused" if refusal else "reserved")
        if group:
            group.pre_bind_waits[target] = clip(answer.pre_bind_wait)
            if group.prefers:
                self._weigh(group, target, answer.attempt, refusal)
        if refusal and group:
            self._groups.remember(group, target, refusal)
        elif refusal and refusal.retry is Retry.ON_ROOM:
            stop_watching(target, answer.template_id)

        applicant = self._in_round.get(answer.attempt.pod_uid)
        if not applicant or not (round_ := applicant.round) or not (group := applicant.group):
            return
        if round_.attempt.number != answer.attempt.number or not round_.asked.pop(target, None):
            return
        if not refusal:
            round_.bid(target, answer.reservation, self._clock.now())
            if round_.has_room:
                self._stop_lingering(applicant, group)
        elif refusal.retry is not Retry.ON_ROOM:
            round_.declined[target] = refusal.reason
        else:
            round_.refused[target] = refusal.reason
        self._review(applicant)

    def _weigh(
        self, group: Group, target: Target, attempt: wire.Attempt, refusal: Refusal | None
    ) -> None:
        if not refusal:
            self._doubts.reserved(group, target)
        elif refusal.retry is Retry.ON_ROOM:
            applicant = self._in_round.get(attempt.pod_uid)
            round_ = applicant.round if applicant else None
            asked = round_.asked.get(target) if round_ and round_.attempt == attempt else None
            self._doubts.full(group, target, asked)

    def room(self, target: Target, room: wire.Room) -> None:
        if group := self._groups.by_id.get(room.template_id):
            self._groups.reopen(group, target, max(1, room.pods))

    def link_lost(self, target: Target) -> None:
        """Its reservations and its watch for room ended with the stream."""
        self._forget_refusals(target)
        for applicant in list(self._in_round.values()):
            if round_ := applicant.round:
                round_.asked.pop(target, None)
                round_.bids.pop(target, None)
                round_.set_aside.pop(target, None)
                self._review(applicant)

    def _forget_refusals(self, target: Target) -> None:
        for group in self._groups.by_id.values():
            self._groups.clear(group, target)

    def _start_rounds(self) -> None:
        for _ in range(_STARTS_PER_TURN):
            if self.paused or not self._queue.has_active or len(self._in_flight) >= MAX_IN_FLIGHT:
                return
            applicant = self._queue.pop()
            pod, group = applicant.pod, applicant.group
            assert group
            snapshot = group.follow_policy(self._fleet) if group.wishes.policy else ""
            if group.wishes.gang:
                # Its gang offers it. Whatever wakes it may be news to the gang.
                self._queue.park(applicant, group)
                self.on_outcome(pod.metadata.uid)
                continue
            attempt = applicant.next_attempt(self._clock.now())
            # A pod whose delegate is being replaced is bound already, and would best stay there.
            applicant.round = Round(
                attempt, group.profile.grace, key_of_node(pod.view.spec.node_name), snapshot
            )
            self._in_round[attempt.pod_uid] = applicant
            self._in_flight.add(applicant)
            self._review(applicant)
        self._start_soon.trigger()

    def _review(self, applicant: Applicant, *, ask_again: bool = False) -> None:
        """Moves the round on as far as it can go now, and sets its timer for the rest."""
        round_, group = applicant.round, applicant.group
        if not round_ or not group:
            return
        now = self._clock.now()
        for target in round_.overdue(now):
            reason = f"{NO_ANSWER} ({round_.asked.pop(target).wait})"
            round_.timed_out.add(target)
            self.observer.answered(target.key, "timeout")
            release(target, round_.attempt)
            self._decline(round_, group, target, reason)
        if group.spreads:
            round_.sort_bids(group.allowed(self._fleet))
            self._skewed.setdefault(group.namespace, {})[group] = None
        for target in [t for t in round_.bids if t.deleted or t.cordoned or t.problem]:
            del round_.bids[target]
            release(target, round_.attempt)

        has_room = round_.has_room
        round_.deferring = False
        if (not has_room and (ask_again or not round_.asked)) or (group.spreads and round_.ranks):
            self._ask(applicant, round_, group, ask_again)
        if not round_.asked and not round_.bids and not round_.deferring:
            return self._turn_away(applicant, round_, group)
        if (due := round_.decide_at()) <= now:
            return self._choose(applicant, round_, group)
        if has_room and due == math.inf:
            # It waits for the target that it prefers.
            self.land(applicant)

        due = min([due, *(asked.deadline for asked in round_.asked.values())])
        if not has_room and applicant not in self._lingering.get(group, ()):
            due = min(due, now + PATIENCE)
        if round_.deferring:
            self._lingering.setdefault(group, {})[applicant] = None
            due = min(due, now + (PATIENCE if applicant in self._in_flight else _DEFERRAL_SECONDS))
        if round_.timer:
            round_.timer.cancel()
        round_.timer = self._clock.after(due - now, partial(self._timer_fired, applicant))

    def _timer_fired(self, applicant: Applicant) -> None:
        if (round_ := applicant.round) and (group := applicant.group):
            if not round_.has_room:
                self._lingering.setdefault(group, {})[applicant] = None
                self.land(applicant)
            self._review(applicant, ask_again=True)

    def _ask(self, applicant: Applicant, round_: Round, group: Group, again: bool) -> None:
        busy = {*round_.asked, *round_.bids, *round_.timed_out, *(() if again else round_.declined)}
        busy.update(round_.set_aside)
        afresh = not (round_.asked or round_.bids or round_.set_aside)
        if afresh and round_.shifting:
            self._fleet.offered.set_chosen(applicant.pod.metadata, None)
        survey = round_.survey = group.survey(self._fleet)
        targets = [target for target in survey.open if target not in busy]
        if afresh and (survey.preferences or round_.preferred):
            round_.set_ranks(survey, self._fleet)
        if round_.ranks:
            targets = self._most_preferred(applicant, round_, group, targets)
        elif self._doubts.by_target:
            targets = [t for t in targets if t not in self._doubts.by_target] or targets
        # The rest are asked if these all refuse.
        enough = group.profile.plugins.sample_size(len(self._fleet.targets))
        if len(targets) > enough:
            start = next(self._turns) * enough % len(targets)
            targets = (targets[start:] + targets[:start])[:enough]
        if targets and not round_.ranks:
            # Or a burst would all be offered to the one target that is behind, and then again.
            targets += [target for target in survey.skewed if target not in busy]
        name = applicant.pod.metadata.name
        for target in targets:
            assert target.link
            if target.link.unanswered >= MAX_UNANSWERED:
                self._decline(round_, group, target, f"{MAX_UNANSWERED} offers await its answer")
                continue
            wait = group.profile.wait_for(target, group.wishes)
            round_.asked[target] = Asked(
                self._clock.now() + wait.seconds, wait, target.link.releases
            )
            target.link.unanswered += 1
            offer = group.offer(target, round_.attempt, name, applicant.avoid_nodes)
            target.link.send(wire.ProxyMessage(offer=offer))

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

    def _decline(self, round_: Round, group: Group, target: Target, reason: str) -> None:
        round_.declined[target] = reason
        self._groups.remember(group, target, Refusal(reason, Retry.TEMPLATE_LATER))

    def _choose(self, applicant: Applicant, round_: Round, group: Group) -> None:
        cycle = Cycle(round_.attempt.pod_uid, group.template)
        target = round_.winner(group, self._fleet, cycle)
        if isinstance(target, Refusal):
            return self._turn_away(applicant, round_, group, target)
        # A spread's verdicts change with each pod that is placed.
        survey = round_.survey if round_.survey and not group.spreads else group.survey(self._fleet)
        applicant.decision = sum_up(round_, group, survey, target, None)
        del round_.bids[target]
        self._end_round(applicant, group)
        self.award(applicant, group, target, round_.attempt, cycle)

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
        self._in_flight.add(applicant)
        # Where one pod of the group found room, more may.
        if group.spreads:
            # Its lingering pods may hold reservations, and each would be chosen inside this call.
            self._clock.after(0, partial(self._wake, group, 2))
        else:
            self._wake(group, 2)
        group.profile.plugins.approve(cycle, partial(self._approved, applicant, group))
        if applicant.pick and not applicant.pick.approved:
            self.land(applicant)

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
        self._abandon(applicant, group)
        self._count(applicant, group, "error" if fault else "unschedulable")
        if overall and overall.retry is not Retry.ON_ROOM:
            if overall is group.template.refusal:
                group.template = group.profile.plugins.prepare(applicant.pod.view)
            self._queue.back_off(applicant)
        elif survey.open:
            # Nothing would wake it for these targets, nor the rest of its group.
            self._queue.back_off(applicant)
            self._queue.wake(group, 1)
        else:
            self._queue.park(applicant, group)
            self._retell_if_changed(group, gist(applicant.message))
        self.on_outcome(applicant.pod.metadata.uid)

    def _count(self, applicant: Applicant, group: Group, result: AttemptResult) -> None:
        seconds = self._clock.now() - applicant.attempt_at
        self.observer.attempted(group.profile.plugins.name, result, seconds)

    def _retell_if_changed(self, group: Group, new_gist: str) -> None:
        """The group's other pods were not asked about, and would keep a reason that is past."""

        def retell() -> None:
            group.retelling = False
            self._queue.wake(group)

        if group.gist not in ("", new_gist) and group.members > 1 and not group.retelling:
            group.retelling = True
            self._clock.after(1 + group.members / 100, retell)
        group.gist = new_gist

    def _abandon(self, applicant: Applicant, group: Group) -> None:
        self._end_round(applicant, group)
        if pick := applicant.pick:
            applicant.pick = None
            self._fleet.census.set_chosen(applicant.pod.metadata, None)
            group.profile.plugins.unreserve(pick.cycle)
            if pick.may_release(applicant.pod.metadata.version):
                release(pick.target, pick.attempt)
        self.land(applicant)

    def _end_round(self, applicant: Applicant, group: Group) -> None:
        if round_ := applicant.round:
            applicant.round = None
            del self._in_round[round_.attempt.pod_uid]
            self._stop_lingering(applicant, group)
            if round_.timer:
                round_.timer.cancel()
            for target in (*round_.asked, *round_.bids, *round_.set_aside):
                release(target, round_.attempt)
            round_.bids.clear()
            round_.set_aside.clear()
            if round_.shifting:
                self._fleet.offered.set_chosen(applicant.pod.metadata, None)

    def land(self, applicant: Applicant) -> None:
        """Stops counting the pod as in flight."""
        self._in_flight.discard(applicant)
        if self._queue.has_active:
            self._start_soon.trigger()

    def _stop_lingering(self, applicant: Applicant, group: Group) -> None:
        if lingering := self._lingering.get(group):
            lingering.pop(applicant, None)
            if not lingering:
                del self._lingering[group]

    def _wake(self, group: Group, pods: int | None) -> None:
        self._wake_lingering(group, pods)
        self._queue.wake(group, pods)

    def _wake_lingering(self, group: Group, pods: int | None = None) -> None:
        # Pods that wait for a silent target must not miss room in another.
        for applicant in list(itertools.islice(self._lingering.get(group, ()), pods)):
            self._stop_lingering(applicant, group)
            self._review(applicant, ask_again=True)

    def _census_changed(self, namespace: str) -> None:
        if groups := self._skewed.pop(namespace, None):
            self._clock.after(0, partial(self._wake_one_each, groups))

    def _wake_one_each(self, groups: Iterable[Group]) -> None:
        for group in groups:
            self._wake(group, 1)

    def _policy_changed(self, namespace: str, name: str) -> None:
        policy = self._fleet.policy(namespace, name)
        groups = dict.fromkeys(
            group
            for group in self._groups.by_id.values()
            if (group.namespace, group.wishes.policy) == (namespace, name)
        )
        for applicant in list(self._in_round.values()) if groups else ():
            if (group := applicant.group) and group in groups and (round_ := applicant.round):
                used = (*round_.asked, *round_.bids, *round_.set_aside)
                if round_.snapshot != policy.snapshot or any(policy.objection(t.key) for t in used):
                    self._abandon(applicant, group)
                    self._queue.activate(applicant)
        for group in groups:
            self._wake(group, None)

    def _wake_all(self) -> None:
        self.policies.refresh()
        for group in list(self._groups.by_id.values()):
            self._wake(group, None)

    def _sweep(self) -> None:
        for group in list(self._groups.by_id.values()):
            for target in list(group.refusals):
                self._groups.reopen(group, target, 1)
        self._clock.after(SWEEP_SECONDS, self._sweep)
