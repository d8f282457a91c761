"""Cordons and taints."""

import numpy as np

from berth.framework.listers import Change, NodeLister
from berth.framework.normalize import share_of_best
from berth.framework.plugin import Cycle, Plugin
from berth.framework.selection import untolerated
from berth.framework.verdicts import SKIP, Mask, Scores, Skip, Veto
from berth.kube.matching import tolerates
from berth.kube.objects import Pod, Taint, Toleration

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class NodeUnschedulable(Plugin[NodeLister]):
    name = "NodeUnschedulable"
    wakes_on = frozenset({Change.NODE})

    def pre_filter(self, pod: Pod) -> Skip | None:
        return SKIP if tolerates(pod.spec.tolerations, _CORDON) else None

    def filter(self, pod: Pod, state: None) -> list[Veto]:
        nodes = self.snapshot
        if not nodes.cordoned():
            return []
        cordoned = nodes.memo(self.name, lambda: nodes.mask(nodes.cordoned()))
        return [Veto("node(s) were unschedulable", cordoned)]


class TaintToleration(Plugin[NodeLister]):
    name = "TaintToleration"
    weight = 3
    wakes_on = frozenset({Change.NODE})

    def filter(self, pod: Pod, state: None) -> list[Veto]:
        barred = untolerated(self.snapshot, pod.spec.tolerations)
        return [Veto(f"node(s) had untolerated taint {key}", rows) for key, rows in barred.items()]

    def score(self, cycle: Cycle, state: None) -> Scores | float:
        """How many PreferNoSchedule taints the pod does not tolerate."""
        if not self.snapshot.rows_by_taint():
            return 0.0
        tolerations = cycle.template.pod.spec.tolerations
        return self.snapshot.memo((self.name, tolerations), lambda: self._soft(tolerations))

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        return 100 - share_of_best(scores, feasible)

    def comparable_score(self, cycle: Cycle, score: float, row: int) -> float:
        return 100 / (1 + score)

    def _soft(self, tolerations: tuple[Toleration, ...]) -> Scores | float:
        counts = np.zeros(len(self.snapshot.present))
        for taint, rows in self.snapshot.rows_by_taint().items():
            if taint.effect == "PreferNoSchedule" and not tolerates(tolerations, taint):
                counts[list(rows)] += 1
        return counts if counts.any() else 0.0
