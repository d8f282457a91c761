"""Base classes for a plugin that looks at one node or target at a time, with no numpy."""

from collections.abc import Iterable
from numbers import Real

import numpy as np

from berth.framework.listers import Change, NodeLister, TargetInfo, TargetLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import Scores, Veto
from berth.kube.objects import Node, Pod


class NodeRule(Plugin[NodeLister]):
    """Override either method. Answers are kept per template until some node changes."""

    wakes_on = frozenset({Change.NODE})

    def filter_node(self, pod: Pod, node: Node) -> str | None:
        """Why the pod may not go there."""
        return None

    def score_node(self, pod: Pod, node: Node) -> float:
        """0 to 100."""
        return 0.0

    def pre_filter(self, pod: Pod) -> object:
        return object()

    def filter(self, pod: Pod, state: object) -> list[Veto]:
        def compute() -> list[Veto]:
            return _vetoes(self.filter_node(pod, n) if n else None for n in self._nodes())

        return self.snapshot.memo((state, "filter"), compute)

    def score(self, cycle: Cycle, state: object) -> Scores:
        def compute() -> Scores:
            pod = cycle.template.pod
            return np.array(
                [_checked(self.score_node(pod, n)) if n else 0 for n in self._nodes()], float
            )

        return self.snapshot.memo((state, "score"), compute)

    def _nodes(self) -> Iterable[Node | None]:
        return map(self.snapshot.node, range(len(self.snapshot.present)))


class TargetRule(Plugin[TargetLister]):
    """Override either method."""

    def filter_target(self, pod: Pod, target: TargetInfo) -> str | None:
        """Why the pod may not go there."""
        return None

    def score_target(self, pod: Pod, target: TargetInfo) -> float:
        """0 to 100."""
        return 0.0

    def filter(self, pod: Pod, state: object) -> list[Veto]:
        return _vetoes(self.filter_target(pod, target) for target in self.snapshot.targets)

    def score(self, cycle: Cycle, state: object) -> Scores:
        pod = cycle.template.pod
        return np.array([_checked(self.score_target(pod, t)) for t in self.snapshot.targets], float)


def _checked(score: object) -> float:
    if not (isinstance(score, Real) and 0 <= float(score) <= 100):
        raise ValueError(f"a rule scores from 0 to 100, not {score!r}")
    return float(score)


def _vetoes(verdicts: Iterable[str | None]) -> list[Veto]:
    reasons = list(verdicts)
    vetoes: dict[str, Veto] = {}
    for row, reason in enumerate(reasons):
        if reason is not None:
            # Or `return fits` would let a pod onto every node where it does not.
            if not (isinstance(reason, str) and reason):
                raise TypeError(f"a rule gives a reason or None, not {reason!r}")
            if reason not in vetoes:
                vetoes[reason] = Veto(reason, np.zeros(len(reasons), bool))
            vetoes[reason].rows[row] = True
    return list(vetoes.values())
