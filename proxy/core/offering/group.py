"""Waiting pods that are alike: which targets they may use, and what those are offered."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from berth.api.wishes import Wishes
from berth.framework.plugin import Template
from berth.framework.profile import Filtered, Profile
from berth.framework.rules import TargetRule
from berth.framework.verdicts import SKIP, Mask, Refusal
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait, filter_wait
from proxy.core.offering.surveys import Kept, Survey, survey_of
from proxy.core.pods.translation import direct_template_of
from proxy.core.targets.fleet import Fleet, Target
from proxy.plugins import REGISTRY
from proxy.plugins.binder import Proxy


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


def _scores_targets(plugin: object) -> bool:
    if isinstance(plugin, TargetRule):
        return type(plugin).score_target is not TargetRule.score_target
    return not isinstance(plugin, Proxy)
