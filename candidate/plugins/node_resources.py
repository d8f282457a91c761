"""Whether requests fit, and a score for the room that is left."""

import numpy as np

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import Scores, Veto
from berth.kube.footprint import Footprint, footprint
from berth.kube.objects import Pod


class NodeResourcesFit(Plugin[NodeLister]):
    name = "NodeResourcesFit"

    def pre_filter(self, pod: Pod) -> Footprint:
        return footprint(pod)

    def filter(self, pod: Pod, state: Footprint) -> list[Veto]:
        return [
            Veto(
                "Too many pods" if resource == "pods" else f"Insufficient {resource}",
                self.snapshot.free(resource) < wanted,
            )
            for resource, wanted in state.requests.items()
        ]

    def score(self, cycle: Cycle, state: Footprint) -> Scores:
        """LeastAllocated: the mean share of CPU and memory that would stay free."""
        cpu, memory = (self._free_share(r, state.scored[r]) for r in ("cpu", "memory"))
        return (cpu + memory) * 50

    def _free_share(self, resource: str, wanted: int) -> Scores:
        nodes = self.snapshot
        per_unit = nodes.memo(
            (self.name, resource), lambda: 1 / np.maximum(nodes.allocatable(resource), 1)
        )
        share: Scores = np.maximum(nodes.free_for_scoring(resource) - wanted, 0) * per_unit
        return share
