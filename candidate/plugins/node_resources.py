"""Whether requests fit, and a score for how full the node would be."""

from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from pydantic import Field, model_validator

from berth.framework.listers import Change, Column, NodeLister
from berth.framework.plugin import Cycle, Handle, Plugin
from berth.framework.verdicts import Scores, Veto
from berth.kube.footprint import footprint
from berth.kube.objects import Pod, Resources
from berth.settings.config import Percentage, Section


class WeightedResource(Section):
    name: str
    weight: Annotated[int, Field(ge=0, le=100)] = 1


CPU_AND_MEMORY = (WeightedResource(name="cpu"), WeightedResource(name="memory"))


class ShapePoint(Section):
    utilization: Percentage
    score: Annotated[int, Field(ge=0, le=10)]


class Ratio(Section):
    shape: Annotated[tuple[ShapePoint, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("the shape's utilization values must rise")
        return self

    def table(self) -> Scores:
        """The score at each whole percentage, with upstream's truncation."""
        table = np.full(101, self.shape[0].score * 10.0)
        for a, b in pairwise(self.shape):
            span = b.utilization - a.utilization
            rise = np.minimum(np.arange(101 - a.utilization), span) * (b.score - a.score) * 10
            table[a.utilization :] = a.score * 10 + np.trunc(rise / span)
        return table


class ScoringStrategy(Section):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[WeightedResource, ...] = ()
    requested_to_capacity_ratio: Ratio | None = None

    @model_validator(mode="after")
    def _has_shape(self) -> Self:
        if (self.type == "RequestedToCapacityRatio") != bool(self.requested_to_capacity_ratio):
            raise ValueError("requestedToCapacityRatio goes with the type of that name")
        return self


class NodeResourcesFitArgs(Section):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy()


def counts_for_score(resource: str, requests: dict[str, int]) -> bool:
    """An extended resource counts only for pods that ask for it."""
    return resource in ("cpu", "memory", "ephemeral-storage") or resource in requests


def capacity(nodes: NodeLister, resource: str) -> tuple[Scores, Scores | float]:
    """Allocatable, with 1 in place of 0 for dividing; and 1 where the node has any."""

    def compute() -> tuple[Scores, Scores | float]:
        amounts = nodes.allocatable(resource)
        has = amounts > 0
        return np.maximum(amounts, 1.0), 1.0 if has[nodes.present].all() else has.astype(float)

    return nodes.memo(("capacity", resource), compute)


def left_over(free: Column, wanted: int) -> Scores:
    """A new array, which the caller may change."""
    left = free - wanted
    return np.maximum(left, 0, out=left).astype(float)


class _Wants(NamedTuple):
    # The resource, the amount, and the reason against a node that lacks it.
    fitted: list[tuple[str, int, str]]
    # The resource, the amount, and its weight.
    scored: list[tuple[str, int, int]]


class NodeResourcesFit(Plugin[NodeLister]):
    name = "NodeResourcesFit"
    args_model = NodeResourcesFitArgs
    wakes_on = frozenset({Change.POD_REMOVED})

    def __init__(self, args: NodeResourcesFitArgs, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        self._strategy = strategy = args.scoring_strategy
        ratio = strategy.requested_to_capacity_ratio
        self._shape = ratio.table() if ratio else None

    def pre_filter(self, pod: Pod) -> _Wants:
        whole = footprint(pod)
        requests, scored = whole.requests, whole.scored
        if pod.spec.resources.requests:
            # kube-scheduler 1.34 fits a pod's pod-level requests, but scores its containers' alone.
            scored = footprint(replace(pod, spec=replace(pod.spec, resources=Resources()))).scored
        return _Wants(
            [
                (name, wanted, "Too many pods" if name == "pods" else f"Insufficient {name}")
                for name, wanted in requests.items()
                if "/" not in name or not self._ignores(name)
            ],
            [
                (each.name, scored.get(each.name, requests.get(each.name, 0)), each.weight or 1)
                for each in self._strategy.resources or CPU_AND_MEMORY
                if counts_for_score(each.name, requests)
            ],
        )

    def filter(self, pod: Pod, state: _Wants) -> list[Veto]:
        free = self.snapshot.free
        return [
            Veto(reason, free(name) < wanted, True, name) for name, wanted, reason in state.fitted
        ]

    def score(self, cycle: Cycle, state: _Wants) -> Scores | float:
        total: Any = 0.0
        weights: Any = 0.0
        for name, wanted, weight in state.scored:
            size, has = capacity(self.snapshot, name)
            scores = self._score_one(left_over(self.snapshot.free_for_scoring(name), wanted), size)
            counted = weight * (has if self._shape is None else has * (scores > 0))
            scores *= counted
            scores += total
            total, weights = scores, weights + counted
        total /= np.maximum(weights, 1.0)
        result: Scores | float = np.floor(total if self._shape is None else total + 0.5)
        return result

    def _score_one(self, left: Scores, size: Scores) -> Any:
        if self._strategy.type == "LeastAllocated":
            left *= 100.0
            left /= size
            return np.floor(left, left)
        used = np.floor((size - left) * 100 / size)
        return used if self._shape is None else self._shape[used.astype(np.intp)]

    def _ignores(self, resource: str) -> bool:
        group = resource.partition("/")[0]
        return resource in self.args.ignored_resources or group in self.args.ignored_resource_groups
