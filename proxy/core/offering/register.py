"""Which pods form which group, and the refusals that are remembered for each.

A target that has refused one pod of a group is not asked about the others until it reports room.
"""

import itertools
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from berth.api.constraints import HARD, Constraints
from berth.api.names import LINK
from berth.api.wishes import Wishes, read_constraints, read_wishes, wish_annotations, workload_of
from berth.clock import Clock, Timer, backoff
from berth.framework.plugin import Plugin, Template
from berth.framework.verdicts import Refusal, Retry
from berth.kube.objects import Json, Pod
from berth.link.v1 import link_pb2 as wire
from proxy.core.offering.group import Group, ProxyProfile, Standing
from proxy.core.offering.surveys import Kept
from proxy.core.pods.source import SourcePod
from proxy.core.pods.translation import speaks_of_virtual_nodes, template_of
from proxy.core.targets.fleet import Target
from proxy.plugins import CONSTRAINT_PLUGINS, WISH_PLUGINS

# Each poll costs a target a dry run, so with many groups each polls less often.
_POLLS_PER_SECOND = 50
_DELEGATE = Refusal(f"it has {LINK}, so it is a delegate, and those are never sent on")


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
