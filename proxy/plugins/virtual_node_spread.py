"""Admiralty's topology spread constraints, over virtual nodes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from berth.api.constraints import HARD, SOFT, Constraints
from berth.api.wishes import Wishes, read_constraints, read_wishes
from berth.framework.listers import TargetLister
from berth.framework.normalize import share_of_best
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import SKIP, Mask, Refusal, Scores, Skip, Veto
from berth.kube.matching import satisfies_all, spread_selector
from berth.kube.objects import Pod, SpreadConstraint
from proxy.plugins.virtual_node_rules import labels_of, mismatch, repulsion


class _State(NamedTuple):
    constraints: Constraints
    # The targets that they name or select narrow the domains, as a node selector does.
    wishes: Wishes


class _Tally(NamedTuple):
    spec: SpreadConstraint
    # Per row. None if it lacks the label.
    domains: list[str | None]
    # Of the domains that count.
    pods: Counter[str | None]


def excess(domains: Sequence[str | None], pods: Counter[str | None], most: int) -> list[float]:
    """Per row, by how many pods its domain has more than `most`. Infinite if it has no domain."""
    return [math.inf if name is None else max(0, pods[name] - most) for name in domains]


class VirtualNodeSpread(Plugin[TargetLister]):
    name = "VirtualNodeSpread"
    weight = 2

    def pre_filter(self, pod: Pod) -> _State | Refusal | Skip:
        constraints = read_constraints(pod)
        if isinstance(constraints, Refusal):
            return constraints
        if not constraints or not constraints.spread:
            return SKIP
        wishes = read_wishes(pod.metadata.annotations)
        return wishes if isinstance(wishes, Refusal) else _State(constraints, wishes)

    def filter(self, pod: Pod, state: _State) -> Iterator[Veto]:
        for spec, domains, pods in self._tallies(pod, state, HARD):
            key, own = spec.topology_key, pod.metadata.labels
            unlabelled = np.array([domain is None for domain in domains], bool)
            yield Veto(f"its virtual node lacks the label {key} to spread by", unlabelled)
            least = min(pods.values()) if len(pods) >= spec.min_domains else 0
            selector = spread_selector(spec, own)
            itself = selector is not None and satisfies_all(selector, own)
            skewed = excess(domains, pods, least + spec.max_skew - itself)
            reason = f"the spread by {key} would pass maxSkew {spec.max_skew}"
            yield Veto(reason, (np.array(skewed) > 0) & ~unlabelled, preemptible=True)

    def pre_score(self, cycle: Cycle, state: Any, feasible: Mask) -> Skip | None:
        return SKIP if state is SKIP else None

    def score(self, cycle: Cycle, state: _State) -> Scores:
        """By how many pods a row's domain is behind the fullest. Without the label it is last."""
        scores = np.zeros(len(self.snapshot.targets))
        for spec, domains, pods in self._tallies(cycle.template.pod, state, SOFT):
            most = max(pods.values(), default=0)
            behind = [0 if domain is None else most - pods[domain] + 0.01 for domain in domains]
            scores += np.array(behind) / spec.max_skew
        return scores

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        return share_of_best(scores, feasible)

    def _tallies(self, pod: Pod, state: _State, kind: str) -> Iterator[_Tally]:
        specs = [spec for spec in state.constraints.spread if spec.when_unsatisfiable == kind]
        keys, meta = {spec.topology_key for spec in specs}, pod.metadata
        labelled = [(target, labels_of(target)) for target in self.snapshot.targets if specs]
        for spec in specs:
            selector = spread_selector(spec, meta.labels)
            placed = self.snapshot.count_pods(meta.namespace, selector) if selector else {}
            tally = _Tally(
                spec, [labels.get(spec.topology_key) for _, labels in labelled], Counter()
            )
            for target, labels in labelled:
                if target.namespace not in ("", meta.namespace) or not keys <= labels.keys():
                    continue
                if spec.node_affinity_policy == "Honor" and (
                    mismatch(state.constraints, target)
                    or not state.wishes.admit(target.name, target.labels)
                ):
                    continue
                if spec.node_taints_policy == "Honor" and (
                    target.cordoned or target.problem or repulsion(state.constraints, pod, target)
                ):
                    continue
                tally.pods[labels[spec.topology_key]] += placed.get(target.key, 0)
            yield tally
