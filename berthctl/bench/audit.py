"""Checks a run's placements with arithmetic of its own, which shares nothing with a scheduler."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from berthctl.bench.workloads import PODS_PER_NODE, BenchPod, Workload

# A cluster and a node.
Home = tuple[str, str]


@dataclass(frozen=True)
class Audit:
    gpus_allocated: int
    overcommitted_nodes: int
    pods_placed_twice: int
    # A wrong GPU model, a device given twice, or a breach of spread or anti-affinity.
    broken_constraints: int
    waiting_pods_that_fit: int

    @property
    def faults(self) -> int:
        return (
            self.overcommitted_nodes
            + self.pods_placed_twice
            + self.broken_constraints
            + self.waiting_pods_that_fit
        )


def audit(load: Workload, homes: Mapping[str, Collection[Home]], devices: Sequence[str]) -> Audit:
    """`homes` has, by pod name, an entry for each pod that was ever made to run it."""
    free = {node.name: [*node.size, PODS_PER_NODE] for node in load.nodes}
    models = {node.name: node.model for node in load.nodes}
    placements = [(pod, *home) for pod in load.pods for home in homes.get(pod.name, ())]
    apart = load.rule == "anti-affinity"
    neighbours = Counter((pod.app, node) for pod, _, node in placements if apart and pod.app)
    for pod, _, node in placements:
        free[node] = [have - take for have, take in zip(free[node], (*pod.size, 1), strict=True)]

    def right_model(pod: BenchPod, node: str) -> bool:
        return not pod.models or models[node] in pod.models

    def fits(pod: BenchPod) -> bool:
        return any(
            right_model(pod, node)
            and (pod.app, node) not in neighbours
            and all(a >= b for a, b in zip(room, (*pod.size, 1), strict=True))
            for node, room in free.items()
        )

    waiting = [pod._replace(name="") for pod in load.pods if not homes.get(pod.name)]
    fitting = set(filter(fits, set(waiting)))
    return Audit(
        gpus_allocated=sum(pod.size.gpus for pod, _, _ in placements),
        overcommitted_nodes=sum(min(room) < 0 for room in free.values()),
        pods_placed_twice=sum(len(found) > 1 for found in homes.values()),
        broken_constraints=sum(not right_model(pod, node) for pod, _, node in placements)
        + sum(count > 1 for count in neighbours.values())
        + (_skewed_apps(load, placements) if load.rule == "spread" else 0)
        + (len(devices) - len(set(devices))),
        waiting_pods_that_fit=sum(pod in fitting for pod in waiting),
    )


def _skewed_apps(load: Workload, placements: Sequence[tuple[BenchPod, str, str]]) -> int:
    """Spread holds within each cluster, all of which have every zone."""
    zones = {node.name: node.zone for node in load.nodes}
    spreads: dict[tuple[str, str], dict[str, int]] = {}
    for pod, cluster, node in placements:
        if pod.app:
            spreads.setdefault((cluster, pod.app), dict.fromkeys(zones.values(), 0))[
                zones[node]
            ] += 1
    return sum(max(counts.values()) - min(counts.values()) > 1 for counts in spreads.values())
