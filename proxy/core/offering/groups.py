"""Waiting pods that are alike, and the refusals that are remembered for all of them.

A target that has refused one pod of a group is not asked about the others until it reports room.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from berth.api.constraints import HARD, Constraints
from berth.api.names import LINK
from berth.api.wishes import Wishes, read_constraints, read_wishes, wish_annotations, workload_of
from berth.clock import Clock, Timer, backoff
from berth.framework.plugin import Plugin, Template
from berth.framework.profile import Filtered, Profile
from berth.framework.rules import TargetRule
from berth.framework.verdicts import SKIP, Mask, Refusal, Retry
from berth.kube.objects import Json, Pod
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait, filter_wait
from proxy.core.offering.surveys import Kept, Survey, survey_of
from proxy.core.pods.source import SourcePod
from proxy.core.pods.translation import direct_template_of, speaks_of_virtual_nodes, template_of
from proxy.core.targets.fleet import Fleet, Target
from proxy.plugins import CONSTRAINT_PLUGINS, REGISTRY, WISH_PLUGINS
from proxy.plugins.binder import Proxy

# Each poll costs a target a dry run, so with many groups each polls less often.
_POLLS_PER_SECOND = 50
_DELEGATE = Refusal(f"it has {LINK}, so it is a delegate, and those are never sent on")


class ProxyProfile(NamedTuple):
    plugins: Profile
    filter_wait: Wait
    grace: float

    def wait_for(self, target: Target, wishes: Wishes) -> Wait:
        return filter_wait(wishes.filter_wait, target.filter_wait, self.filter_wait)


class Standing(NamedTuple):
    """Of a pod whose handed-over delegate has found no node in time."""

    # The key of the target that has the delegate, and of each where it was stuck before.
    target: str
    tried: frozenset[str]
    # It stays unless it would surely fit elsewhere.
    firm: bool


@dataclass(eq=False)
class Group:
    id: int
    key: Hashable
    namespace: str
    content: bytes
    profile: ProxyProfile
    template: Template
    wishes: Wishes
    standing: Standing | None
    # Whether the placing of other pods can rule a target in or out.
    spreads: bool = False
    constraints_spread: bool = False
    # Whether some plugin has ranked targets for it.
    prefers: bool = False
    members: int = 0
    refusals: dict[Target, Refusal] = field(default_factory=dict)
    strikes: dict[Target, int] = field(default_factory=dict)
    # As each target last told it.
    pre_bind_waits: dict[Target, str] = field(default_factory=dict)
    # What its parked pods were told, less the numbers.
    gist: str = ""
    retelling: bool = False
    direct_content: bytes = b""
    # Its survey before and after the refusals. Groups that have no wishes share the first.
    screened: Kept = field(default_factory=Kept)
    narrowed: Kept = field(default_factory=Kept)

    def follow_policy(self, fleet: Fleet) -> str:
        """Returns the name of its present snapshot."""
        policy = fleet.policy(self.namespace, self.wishes.policy)
        self.spreads = self.constraints_spread or policy.spec.limits_skew
        return policy.snapshot

    def survey(self, fleet: Fleet) -> Survey:
        """The targets worth asking now, and what speaks against each of the others."""
        survey = self.screen(fleet)
        self.prefers = bool(survey.preferences)
        if not self.refusals:
            return survey
        if self.narrowed.basis is not survey or not self.narrowed.survey:
            self.narrowed.basis, self.narrowed.survey = survey, survey.less(self.refusals)
        return self.narrowed.survey

    def screen(self, fleet: Fleet) -> Survey:
        """Without regard to refusals. The filters run again only if what they read has changed."""
        if self.template.refusal:
            return Survey([], {}, {}, self.template.refusal)
        basis: object = fleet.version
        if self.wishes.policy or self.wishes.constraints:
            policy = fleet.policy(self.namespace, self.wishes.policy)
            basis = (basis, fleet.census.version, fleet.offered.version, policy, self.spreads)
        if self.screened.survey and self.screened.basis == basis:
            return self.screened.survey
        bound = bool(self.template.pod.spec.node_name)
        survey = survey_of(fleet, *self._filter(fleet), bound=bound, spreads=self.spreads)
        if self.filters_are_known and not survey.refusal:
            self.screened.basis, self.screened.survey = basis, survey
        return survey

    @cached_property
    def filters_are_known(self) -> bool:
        """Another package's filter may read anything."""
        plugins = self.profile.plugins.plugins["filter"]
        return all(type(plugin) in REGISTRY.defaults for plugin in self._heard(plugins))

    @cached_property
    def goes_in_waves(self) -> bool:
        """Not if a plugin scores targets, since its favourite must be among those asked."""
        plugins = self.profile.plugins
        scorers = self._heard(plugins.plugins["score"])
        return plugins.percentage is None and not any(map(_scores_targets, scorers))

    @cached_property
    def shape(self) -> bytes:
        """Equal for pods that most likely get the same scores."""
        spec = self.template.pod.spec
        requests = [container.resources.requests for container in spec.containers]
        return msgspec.json.encode((requests, spec.node_selector))

    def _heard(self, plugins: Iterable[Any]) -> Iterable[Any]:
        return (plugin for plugin in plugins if self.template.states.get(plugin.name) is not SKIP)

    def _filter(self, fleet: Fleet) -> tuple[Mask, Filtered | Refusal]:
        serving = fleet.serving(self.namespace)
        if not self.standing:
            return serving, self.profile.plugins.filter(self.template, serving)
        serving = serving & np.array([t.key != self.standing.target for t in fleet.targets], bool)
        with fleet.census.without(self.template.pod.metadata, self.standing.target):
            return serving, self.profile.plugins.filter(self.template, serving)

    def offer(
        self, target: Target, attempt: wire.Attempt, name: str, avoid: Iterable[str]
    ) -> wire.Offer:
        standing = wire.STANDING_UNSPECIFIED
        if self.standing:
            strict = self.standing.firm or target.key in self.standing.tried
            standing = wire.STANDING_STUCK_HERE_BEFORE if strict else wire.STANDING_STUCK_ELSEWHERE
        hold = self.wishes.pre_bind_wait
        direct = bool(target.link and target.link.direct)
        if direct and not self.direct_content:
            self.direct_content = direct_template_of(self.template.pod)
        return wire.Offer(
            attempt=attempt,
            namespace=self.namespace,
            pod_name=name,
            template=self.direct_content if direct else self.content,
            direct=direct,
            template_id=self.id,
            profile=self.profile.plugins.name,
            pre_bind_wait_seconds=hold.seconds if hold else 0,
            avoid_nodes=avoid,
            handover_to=self.wishes.handover,
            scale_up=target.scales_up,
            standing=standing,
        )


class Groups:
    def __init__(
        self,
        clock: Clock,
        profiles: Mapping[str, ProxyProfile],
        backoff_range: tuple[float, float],
    ) -> None:
        self.wake: Callable[[Group, int], None] = lambda group, pods: None
        self.by_id: dict[int, Group] = {}
        self._clock = clock
        self._profiles = profiles
        self._backoff_range = backoff_range
        self._ids = itertools.count(1)
        self._by_key: dict[Hashable, Group] = {}
        self._polls: dict[tuple[Group, Target], Timer] = {}
        self._plain = WeakValueDictionary[Hashable, Kept]()

    def join(self, pod: SourcePod, standing: Standing | None, brings: Json) -> Group:
        meta, scheduler = pod.metadata, pod.view.spec.scheduler_name
        content = template_of(pod, brings)
        asks: Hashable = wish_annotations(meta.annotations)
        if asks and speaks_of_virtual_nodes(meta.annotations):
            # The template lacks the terms that are for virtual nodes alone.
            spec = pod.view.spec
            terms = (spec.node_selector, spec.affinity, spec.topology_spread_constraints)
            asks = (asks, msgspec.json.encode(terms))
        bound = bool(pod.view.spec.node_name)
        key = (
            meta.namespace,
            scheduler,
            content,
            asks,
            standing,
            bound,
            asks and workload_of(meta),
        )
        group = self._by_key.get(key)
        if not group:
            profile = self._profiles[scheduler]
            wishes = _DELEGATE if LINK in meta.annotations else read_wishes(meta.annotations)
            if isinstance(wishes, Refusal):
                template, wishes = Template(pod.view, refusal=wishes), Wishes()
            else:
                template = profile.plugins.prepare(pod.view)
            group = Group(
                next(self._ids), key, meta.namespace, content, profile, template, wishes, standing
            )
            if not (asks or standing) and group.filters_are_known:
                alike = (meta.namespace, scheduler, bound)
                group.screened = self._plain.setdefault(alike, group.screened)
            if wishes.constraints:
                _heed_constraints(group, pod.view)
            for plugin in WISH_PLUGINS if asks else ():
                if getattr(wishes, plugin.wish):
                    _require(group, plugin, f"its annotation {plugin.annotation} needs")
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
        group.refusals[target], group.narrowed.survey = refusal, None
        if refusal.retry is Retry.TEMPLATE_LATER and (group, target) not in self._polls:
            strikes = group.strikes[target] = group.strikes.get(target, 0) + 1
            delay = max(
                backoff(strikes, *self._backoff_range), len(self._polls) / _POLLS_PER_SECOND
            )
            poll = partial(self.reopen, group, target, 1)
            self._polls[group, target] = self._clock.after(delay, poll)

    def reopen(self, group: Group, target: Target, pods: int) -> None:
        self.clear(group, target)
        self.wake(group, pods)

    def forget_refusals(self, target: Target) -> None:
        for group in self.by_id.values():
            self.clear(group, target)

    def clear(self, group: Group, target: Target) -> None:
        if group.refusals.pop(target, None):
            group.narrowed.survey = None
        if poll := self._polls.pop((group, target), None):
            poll.cancel()


def _scores_targets(plugin: object) -> bool:
    if isinstance(plugin, TargetRule):
        return type(plugin).score_target is not TargetRule.score_target
    return not isinstance(plugin, Proxy)


def _heed_constraints(group: Group, pod: Pod) -> None:
    constraints = read_constraints(pod)
    if not isinstance(constraints, Constraints) or not any(constraints):
        return
    group.spreads = group.constraints_spread = any(
        spec.when_unsatisfiable == HARD for spec in constraints.spread
    )
    for needed in CONSTRAINT_PLUGINS:
        _require(group, needed, "its constraints on virtual nodes need")


def _require(group: Group, needed: type[Plugin[Any]], who_needs: str) -> None:
    plugins = group.profile.plugins
    if not any(isinstance(plugin, needed) for plugin in plugins.plugins["filter"]):
        group.template.refusal = Refusal(
            f"{who_needs} the plugin {needed.name}, which the profile {plugins.name} has disabled"
        )


def stop_watching(target: Target, group_id: int) -> None:
    if target.link:
        target.link.send(wire.ProxyMessage(forget_template=group_id))
