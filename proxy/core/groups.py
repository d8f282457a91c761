"""Waiting pods that are alike, and the refusals that are remembered for all of them.

A target that has refused one pod of a group is not asked about the others until it reports room.
"""

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from berth.clock import Clock, Timer, backoff
from berth.framework.plugin import Template
from berth.framework.profile import Profile
from berth.framework.verdicts import Refusal, Retry
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait
from proxy.core.fleet import Fleet, Target
from proxy.core.pods import SourcePod
from proxy.core.translation import template_of
from proxy.core.wishes import Wishes, read_wishes, wish_annotations

# Each poll costs a target a dry run, so with many groups each polls less often.
_POLLS_PER_SECOND = 50


class ProxyProfile(NamedTuple):
    plugins: Profile
    filter_wait: Wait
    grace: float


class Survey(NamedTuple):
    open: list[Target]
    reasons: dict[Target, str]


@dataclass(eq=False)
class Group:
    id: int
    key: Hashable
    namespace: str
    content: bytes
    profile: ProxyProfile
    template: Template
    wishes: Wishes
    members: int = 0
    refusals: dict[Target, Refusal] = field(default_factory=dict)
    strikes: dict[Target, int] = field(default_factory=dict)
    # What its parked pods were told, less the numbers.
    gist: str = ""
    retelling: bool = False

    def survey(self, fleet: Fleet) -> Survey:
        """The targets worth asking now, and what speaks against each of the others."""
        if self.template.refusal:
            return Survey([], {})
        serving = fleet.serving(self.namespace)
        filtered = self.profile.plugins.filter(self.template, serving)
        survey = Survey([], {})
        for reason, rows in filtered.causes(serving) if filtered.vetoes else ():
            survey.reasons.update(dict.fromkeys(itertools.compress(fleet.targets, rows), reason))
        for target in itertools.compress(fleet.targets, filtered.feasible.tolist()):
            if problem := target.problem:
                survey.reasons[target] = problem
            elif refusal := self.refusals.get(target):
                survey.reasons[target] = refusal.reason
            else:
                survey.open.append(target)
        return survey


class Groups:
    def __init__(
        self,
        clock: Clock,
        profiles: Mapping[str, ProxyProfile],
        backoff_range: tuple[float, float],
        wake: Callable[[Group, int], None],
    ) -> None:
        self.by_id: dict[int, Group] = {}
        self._clock = clock
        self._profiles = profiles
        self._backoff_range = backoff_range
        self._wake = wake
        self._ids = itertools.count(1)
        self._by_key: dict[Hashable, Group] = {}
        self._polls: dict[tuple[Group, Target], Timer] = {}

    def join(self, pod: SourcePod) -> Group:
        meta, scheduler = pod.metadata, pod.view.spec.scheduler_name
        content = template_of(pod)
        key = (meta.namespace, scheduler, content, wish_annotations(meta.annotations))
        group = self._by_key.get(key)
        if not group:
            profile = self._profiles[scheduler]
            wishes = read_wishes(meta.annotations)
            if isinstance(wishes, Refusal):
                template, wishes = Template(pod.view, refusal=wishes), Wishes()
            else:
                template = profile.plugins.prepare(pod.view)
            group = Group(next(self._ids), key, meta.namespace, content, profile, template, wishes)
            self._by_key[key] = self.by_id[group.id] = group
        group.members += 1
        return group

    def leave(self, group: Group) -> None:
        group.members -= 1
        if not group.members:
            del self._by_key[group.key], self.by_id[group.id]
            for target in list(group.refusals):
                self.clear(group, target)
                stop_watching(target, group.id)

    def remember(self, group: Group, target: Target, refusal: Refusal) -> None:
        if refusal.retry is Retry.POD_LATER:
            return
        group.refusals[target] = refusal
        if refusal.retry is Retry.TEMPLATE_LATER and (group, target) not in self._polls:
            strikes = group.strikes[target] = group.strikes.get(target, 0) + 1
            delay = max(
                backoff(strikes, *self._backoff_range), len(self._polls) / _POLLS_PER_SECOND
            )
            poll = partial(self.reopen, group, target, 1)
            self._polls[group, target] = self._clock.after(delay, poll)

    def reopen(self, group: Group, target: Target, pods: int) -> None:
        self.clear(group, target)
        self._wake(group, pods)

    def clear(self, group: Group, target: Target) -> None:
        group.refusals.pop(target, None)
        if poll := self._polls.pop((group, target), None):
            poll.cancel()


def stop_watching(target: Target, group_id: int) -> None:
    if target.link:
        target.link.send(wire.ProxyMessage(forget_template=group_id))
