"""Calls on parked pods when their options may have changed."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from berth.clock import Clock, Debounced
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.bidding import Bidding
from proxy.core.offering.group import Group
from proxy.core.offering.line import Line
from proxy.core.offering.register import Groups
from proxy.core.targets.fleet import Fleet
from proxy.core.targets.policies import Policies

# Remembered refusals are dropped this often, for changes that no target can see.
SWEEP_SECONDS = 300.0
# Each costs a target a dry run, so with many a sweep takes longer.
_SWEPT_PER_SECOND = 10


class Waking:
    def __init__(
        self,
        clock: Clock,
        fleet: Fleet,
        groups: Groups,
        line: Line,
        bidding: Bidding,
        abandon: Callable[[Applicant, Group], None],
    ) -> None:
        self.policies = Policies(clock, fleet, self._policy_changed)
        self._clock = clock
        self._fleet = fleet
        self._groups = groups
        self._line = line
        self._bidding = bidding
        self._abandon = abandon
        self._unswept: deque[int] = deque()
        groups.wake = self.wake
        fleet.on_change = Debounced(clock, self._wake_all).trigger
        fleet.on_new_terms = groups.forget_refusals
        fleet.census.on_change = self._census_changed
        clock.after(SWEEP_SECONDS, self._sweep)

    def wake(self, group: Group, pods: int | None) -> None:
        self._bidding.wake_lingering(group, pods)
        self._line.queue.wake(group, pods)

    def retell_if_changed(self, group: Group, new_gist: str) -> None:
        """The group's other pods were not asked about, and would keep a reason that is past."""

        def retell() -> None:
            group.retelling = False
            self._line.queue.wake(group)

        if group.gist not in ("", new_gist) and group.members > 1 and not group.retelling:
            group.retelling = True
            self._clock.after(1 + group.members / 100, retell)
        group.gist = new_gist

    def _census_changed(self, namespace: str) -> None:
        if groups := self._bidding.skewed.pop(namespace, None):
            self._clock.after(0, partial(self._wake_one_each, groups))

    def _wake_one_each(self, groups: Iterable[Group]) -> None:
        for group in groups:
            self.wake(group, 1)

    def _policy_changed(self, namespace: str, name: str) -> None:
        policy = self._fleet.policy(namespace, name)
        groups = dict.fromkeys(
            group
            for group in self._groups.by_id.values()
            if (group.namespace, group.wishes.policy) == (namespace, name)
        )
        for applicant in list(self._bidding.in_round.values()) if groups else ():
            if (group := applicant.group) and group in groups and (round_ := applicant.round):
                used = (*round_.asked, *round_.bids, *round_.set_aside)
                if round_.snapshot != policy.snapshot or any(policy.objection(t.key) for t in used):
                    self._abandon(applicant, group)
                    self._line.queue.activate(applicant)
        for group in groups:
            self.wake(group, None)

    def _wake_all(self) -> None:
        self.policies.refresh()
        for group in list(self._groups.by_id.values()):
            self.wake(group, None)

    def _sweep(self) -> None:
        self._unswept = deque(key for key, group in self._groups.by_id.items() if group.refusals)
        self._sweep_some()

    def _sweep_some(self) -> None:
        swept = 0
        while self._unswept and swept < _SWEPT_PER_SECOND:
            if group := self._groups.by_id.get(self._unswept.popleft()):
                swept += len(group.refusals)
                for target in list(group.refusals):
                    self._groups.reopen(group, target, 1)
        if self._unswept:
            self._clock.after(swept / _SWEPT_PER_SECOND, self._sweep_some)
        else:
            self._clock.after(SWEEP_SECONDS, self._sweep)
