"""The node selector, and required and preferred node affinity."""

from typing import NamedTuple

import numpy as np

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.selection import select_nodes, select_term
from berth.framework.verdicts import SKIP, Mask, Scores, Skip, Veto
from berth.kube.matching import equalities
from berth.kube.objects import NodeSelector, NodeSelectorTerm, Pod, PreferredNodeTerm


class _Required(NamedTuple):
    labels: NodeSelectorTerm | None
    affinity: NodeSelector | None


class NodeAffinity(Plugin[NodeLister]):
    name = "NodeAffinity"
    weight = 2

    def pre_filter(self, pod: Pod) -> _Required | Skip:
        labels = pod.spec.node_selector
        required = _Required(
            NodeSelectorTerm(equalities(labels)) if labels else None,
            pod.spec.affinity.node_affinity.required,
        )
        return required if any(required) else SKIP

    def filter(self, pod: Pod, state: _Required) -> list[Veto]:
        rows = self.snapshot.memo((self.name, state), lambda: ~self._matching(state))
        return [Veto("node(s) didn't match Pod's node affinity/selector", rows)]

    def pre_score(self, cycle: Cycle, state: object, feasible: Mask) -> Skip | None:
        return None if cycle.template.pod.spec.affinity.node_affinity.preferred else SKIP

    def score(self, cycle: Cycle, state: object) -> Scores:
        terms = cycle.template.pod.spec.affinity.node_affinity.preferred
        return self.snapshot.memo((self.name, "score", terms), lambda: self._preference(terms))

    def normalize_score(self, scores: Scores, feasible: Mask) -> Scores | float:
        best = scores[feasible].max()
        return scores * (100 / best) if best else 0.0

    def _matching(self, required: _Required) -> Mask:
        rows = self.snapshot.present
        if required.labels:
            rows = rows & select_term(self.snapshot, required.labels)
        if required.affinity:
            rows = rows & select_nodes(self.snapshot, required.affinity)
        return rows

    def _preference(self, terms: tuple[PreferredNodeTerm, ...]) -> Scores:
        scores = np.zeros(len(self.snapshot.present))
        for term in terms:
            scores += select_term(self.snapshot, term.preference) * term.weight
        return scores * (100 / (sum(term.weight for term in terms) or 1))
