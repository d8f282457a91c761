"""Prefers the node where a pod leaves the most GPUs usable. Off unless a profile enables it."""

import numpy as np
from pydantic import Field

from berth.framework.listers import NodeLister, Occupant
from berth.framework.plugin import Cycle, Handle, Plugin
from berth.framework.verdicts import Scores
from berth.kube.footprint import Amounts, footprint
from berth.kube.objects import Pod
from berth.settings.config import Section

_COMPANIONS = ("cpu", "memory")
# Against 1 for a stranded GPU: a GPU left on a node that was whole, and on any node.
_BROKEN, _LEFT = 0.1, 0.1


class GpuFragmentationArgs(Section):
    resources: tuple[str, ...] = Field(("nvidia.com/gpu", "amd.com/gpu"), min_length=1)


class GpuFragmentation(Plugin[NodeLister]):
    """A free GPU is stranded if its node lacks the CPU or memory that GPU pods take with one.

    How much that is, it learns from the pods in the cluster. The cost is in GPUs and depends on no
    other node, so that clusters compare.
    """

    name = "GpuFragmentation"
    args_model = GpuFragmentationArgs

    def __init__(self, args: GpuFragmentationArgs, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        # By kind of GPU: what the pods that use it request in all.
        self._demand = {gpu: dict.fromkeys((gpu, *_COMPANIONS), 0) for gpu in args.resources}
        self.snapshot.add_indexer(self._count)

    def pre_filter(self, pod: Pod) -> Amounts:
        return footprint(pod).requests

    def score(self, cycle: Cycle, state: Amounts) -> Scores:
        cost = np.zeros(len(self.snapshot.present))
        for gpu in self._demand:
            if self.snapshot.allocatable(gpu).any():
                cost += self._cost(gpu, state)
        scores: Scores = 50 - 50 * cost / (2 + np.abs(cost))
        return scores

    def _cost(self, gpu: str, requests: Amounts) -> Scores:
        free, taken = self.snapshot.free(gpu), requests.get(gpu, 0)
        demand = {r: n + (requests.get(r, 0) if taken else 0) for r, n in self._demand[gpu].items()}

        def stranded(less: Amounts) -> Scores:
            usable = gpus = (free - less.get(gpu, 0)).astype(float)
            for resource in filter(demand.get, _COMPANIONS):
                room = self.snapshot.free(resource) - less.get(resource, 0)
                usable = np.minimum(usable, room * (demand[gpu] / demand[resource]))
            unusable: Scores = gpus - usable
            return unusable

        breaks = (free == self.snapshot.allocatable(gpu)) & bool(taken)
        cost: Scores = (
            stranded(requests) - stranded({}) + (_LEFT + _BROKEN * breaks) * (free - taken)
        )
        return cost

    def _count(self, occupant: Occupant, row: int, sign: int) -> None:
        requests = occupant.footprint.requests
        for gpu in self._demand.keys() & requests.keys():
            for resource in self._demand[gpu]:
                self._demand[gpu][resource] += sign * requests.get(resource, 0)
