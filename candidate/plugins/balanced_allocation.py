"""Prefers the node whose resources would be used most evenly."""

from typing import Any

import numpy as np

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import SKIP, Mask, Scores, Skip
from berth.kube.footprint import footprint
from berth.kube.objects import Pod
from berth.settings.config import Section
from candidate.plugins.node_resources import (
    CPU_AND_MEMORY,
    WeightedResource,
    capacity,
    counts_for_score,
    left_over,
)


class NodeResourcesBalancedAllocationArgs(Section):
    resources: tuple[WeightedResource, ...] = ()


class NodeResourcesBalancedAllocation(Plugin[NodeLister]):
    name = "NodeResourcesBalancedAllocation"
    args_model = NodeResourcesBalancedAllocationArgs

    def pre_filter(self, pod: Pod) -> dict[str, int]:
        requests = footprint(pod).requests
        names = (resource.name for resource in self.args.resources or CPU_AND_MEMORY)
        return {name: requests.get(name, 0) for name in names if counts_for_score(name, requests)}

    def pre_score(self, cycle: Cycle, state: dict[str, int], feasible: Mask) -> Skip | None:
        # Pods that ask for nothing change no balance, and would all pile onto one node.
        return None if any(state.values()) else SKIP

    def score(self, cycle: Cycle, state: dict[str, int]) -> Scores:
        used: list[Any] = []
        counted: list[Any] = []
        for name, wanted in state.items():
            size, has = capacity(self.snapshot, name)
            used.append((size - left_over(self.snapshot.free(name), wanted)) / size)
            counted.append(has)
        if len(used) == 2:
            deviation = np.abs(used[0] - used[1]) * (counted[0] * counted[1] / 2)
        else:
            number = np.maximum(sum(counted), 1)
            mean = sum(u * c for u, c in zip(used, counted, strict=True)) / number
            squares = sum((u - mean) ** 2 * c for u, c in zip(used, counted, strict=True))
            deviation = np.sqrt(squares / number)
        scores: Scores = np.floor((1 - deviation) * 100)
        return scores
