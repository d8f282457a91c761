"""Admiralty's node selectors, node affinity and tolerations, judged on virtual nodes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from berth.api import admiralty
from berth.api.constraints import Constraints
from berth.api.names import VIRTUAL_NODE
from berth.api.wishes import read_constraints
from berth.framework.listers import TargetInfo, TargetLister
from berth.framework.normalize import share_of_best
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import SKIP, Mask, Refusal, Scores, Skip, Veto
from berth.kube.matching import satisfies, satisfies_all, tolerates
from berth.kube.objects import NodeSelectorTerm, Pod, Taint
from proxy.plugins.wished import vetoes

# Berth's own, and what controllers put on any node. None says anything about the target.
_IMPLIED_TAINTS = (
    VIRTUAL_NODE,
    admiralty.PROVIDER,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
)


def labels_of(target: TargetInfo) -> dict[str, str]:
    node = target.node.metadata
    return {
        "kubernetes.io/hostname": node.name,
        **node.labels,
        **target.labels,
        **admiralty.node_labels(target.name, target.namespace),
    }


def mismatch(constraints: Constraints, target: TargetInfo) -> str:
    """Why the selector or the required affinity rules the target out, if one does."""
    labels = labels_of(target)
    for wanted in constraints.labels:
        if not satisfies(wanted, labels.get(wanted.key)):
            return f"its virtual node lacks the label {wanted.key}={wanted.values[0]}"
    for terms in constraints.alternatives:
        if not any(_selects(term, target, labels) for term in terms):
            return "its virtual node does not match the required node affinity"
    return ""


def repulsion(constraints: Constraints, pod: Pod, target: TargetInfo) -> str:
    """Why a taint rules the target out, if one does."""
    for taint in _taints(target):
        if taint.effect != "PreferNoSchedule" and not tolerates(constraints.tolerations, taint):
            return f"its virtual node has the untolerated taint {taint.key}"
        # The source's own controller evicts by the spec, and knows no annotation.
        if taint.effect == "NoExecute" and not tolerates(pod.spec.tolerations, taint):
            return f"its virtual node's NoExecute taint {taint.key} needs a toleration in the spec"
    return ""


def _taints(target: TargetInfo) -> list[Taint]:
    return [t for t in target.node.spec.taints if not t.key.startswith(_IMPLIED_TAINTS)]


def _selects(term: NodeSelectorTerm, target: TargetInfo, labels: Mapping[str, str]) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and satisfies_all(term.match_expressions, labels)
        and satisfies_all(term.match_fields, {"metadata.name": target.node.metadata.name})
    )


class VirtualNodeAffinity(Plugin[TargetLister]):
    name = "VirtualNodeAffinity"
    weight = 2

    def pre_filter(self, pod: Pod) -> Constraints | Refusal | Skip:
        return read_constraints(pod) or SKIP

    def filter(self, pod: Pod, state: Constraints) -> Iterator[Veto]:
        return vetoes([mismatch(state, target) for target in self.snapshot.targets])

    def pre_score(self, cycle: Cycle, state: Any, feasible: Mask) -> Skip | None:
        return SKIP if state is SKIP or not state.preferred else None

    def score(self, cycle: Cycle, state: Constraints) -> Scores:
        def total(target: TargetInfo) -> int:
            labels = labels_of(target)
            return sum(t.weight for t in state.preferred if _selects(t.preference, target, labels))

        return np.array(list(map(total, self.snapshot.targets)), float)

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        return share_of_best(scores, feasible)


class VirtualNodeTaints(Plugin[TargetLister]):
    name = "VirtualNodeTaints"
    weight = 3

    def pre_filter(self, pod: Pod) -> Constraints | Refusal | Skip:
        return read_constraints(pod) or SKIP

    def filter(self, pod: Pod, state: Constraints) -> Iterator[Veto]:
        return vetoes([repulsion(state, pod, target) for target in self.snapshot.targets])

    def pre_score(self, cycle: Cycle, state: Any, feasible: Mask) -> Skip | None:
        return SKIP if state is SKIP else None

    def score(self, cycle: Cycle, state: Constraints) -> Scores:
        """How many taints the pod does not tolerate. Only PreferNoSchedule ones get this far."""
        counts = (
            sum(not tolerates(state.tolerations, taint) for taint in _taints(target))
            for target in self.snapshot.targets
        )
        return np.fromiter(counts, float)

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        return 100 - share_of_best(scores, feasible)
