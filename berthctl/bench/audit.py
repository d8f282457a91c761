"""Checks a run's placements with arithmetic of its own, which shares nothing with a scheduler."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from berthctl.bench.workloads import PODS_PER_NODE, BenchPod, Workload


@dataclass(frozen=True)
class Audit:
    gpus_allocated: int
    overcommitted_nodes: int
    pods_placed_twice: int
    pods_on_wrong_model: int
    waiting_pods_that_fit: int

    @property
    def faults(self) -> int:
        return (
            self.overcommitted_nodes
            + self.pods_placed_twice
            + self.pods_on_wrong_model
            + self.waiting_pods_that_fit
        )


def audit(load: Workload, nodes_of: Mapping[str, Collection[str]]) -> Audit:
    """`nodes_of` has, by pod name, a node for each pod that was ever made to run it."""
    free = {node.name: [*node.size, PODS_PER_NODE] for node in load.nodes}
    models = {node.name: node.model for node in load.nodes}

    def allowed(pod: BenchPod, node: str) -> bool:
        return not pod.models or models[node] in pod.models

    placements = [(pod, node) for pod in load.pods for node in nodes_of.get(pod.name, ())]
    for pod, node in placements:
        free[node] = [have - take for have, take in zip(free[node], (*pod.size, 1), strict=True)]

    def fits(pod: BenchPod) -> bool:
        return any(
            allowed(pod, node) and all(a >= b for a, b in zip(room, (*pod.size, 1), strict=True))
            for node, room in free.items()
        )

    waiting = [pod._replace(name="") for pod in load.pods if not nodes_of.get(pod.name)]
    fitting = set(filter(fits, set(waiting)))
    return Audit(
        gpus_allocated=sum(pod.size.gpus for pod, _ in placements),
        overcommitted_nodes=sum(min(room) < 0 for room in free.values()),
        pods_placed_twice=sum(len(nodes) > 1 for nodes in nodes_of.values()),
        pods_on_wrong_model=sum(not allowed(pod, node) for pod, node in placements),
        waiting_pods_that_fit=sum(pod in fitting for pod in waiting),
    )
