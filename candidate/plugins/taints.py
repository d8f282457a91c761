"""Cordons and taints."""

import numpy as np

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import SKIP, Mask, Scores, Skip, Veto
from berth.kube.matching import tolerates
from berth.kube.objects import Pod, Taint, Toleration

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_SOFT = "PreferNoSchedule"
_PENALTY = 25.0


class NodeUnschedulable(Plugin[NodeLister]):
    name = "NodeUnschedulable"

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

    def filter(self, pod: Pod, state: None) -> list[Veto]:
        return self._verdicts(pod.spec.tolerations)[0]

    def score(self, cycle: Cycle, state: None) -> Scores | float:
        return self._verdicts(cycle.template.pod.spec.tolerations)[1]

    def normalize_score(self, scores: Scores, feasible: Mask) -> Scores | float:
        worst = 100 - scores[feasible].min()
        return 100 - (100 - scores) * (100 / worst) if worst else 100.0

    def _verdicts(self, tolerations: tuple[Toleration, ...]) -> tuple[list[Veto], Scores | float]:
        if not self.snapshot.rows_by_taint():
            return [], 100.0
        return self.snapshot.memo((self.name, tolerations), lambda: self._judge(tolerations))

    def _judge(self, tolerations: tuple[Toleration, ...]) -> tuple[list[Veto], Scores | float]:
        nodes = self.snapshot
        # By key alone, since some taints have a value per node.
        barred: dict[str, list[int]] = {}
        scores = np.full(len(nodes.present), 100.0)
        for taint, rows in nodes.rows_by_taint().items():
            if tolerates(tolerations, taint):
                continue
            if taint.effect == _SOFT:
                scores[list(rows)] -= _PENALTY
            else:
                barred.setdefault(taint.key, []).extend(rows)
        vetoes = [
            Veto(f"node(s) had untolerated taint {key}", nodes.mask(rows))
            for key, rows in barred.items()
        ]
        return vetoes, scores if (scores < 100).any() else 100.0
