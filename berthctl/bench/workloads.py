"""The nodes and pods of a benchmark."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from berth.api.names import API_VERSION, GANG, GANG_SIZE, POLICY
from berth.kube.objects import PREFERRED, REQUIRED, Json
from berthctl.sandbox.nodes import node_manifest

Rule = Literal["plain", "spread", "anti-affinity", "distinct", "dra"]
PolicyName = Literal["spread", "weights", "affinity"]

TARGETS = ("target-1", "target-2")
SECOND = "second"
GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
ZONE = "topology.kubernetes.io/zone"
PODS_PER_NODE = 110
_DRIVER = "gpu.example.com"
_ROOMIEST = {"propertySorter": {"name": "free.cpu", "sortOrder": "Descending"}}
_POLICIES: dict[PolicyName, Json] = {
    "spread": {"topologySpreadConstraints": [{"maxSkew": 1}]},
    "weights": {
        "weights": [
            {"clusterName": TARGETS[0], "weight": 70},
            {"clusterName": TARGETS[1], "weight": 30},
        ]
    },
    "affinity": {
        "affinity": {"clusterAffinity": {PREFERRED: [{"weight": 100, "preference": _ROOMIEST}]}}
    },
}


class Size(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int = 0


class BenchNode(NamedTuple):
    name: str
    size: Size
    model: str = ""
    zone: str = ""


class BenchPod(NamedTuple):
    name: str
    size: Size
    # Empty means any.
    models: tuple[str, ...] = ()
    # The pods that the rule relates it to.
    app: str = ""


@dataclass(frozen=True)
class Workload:
    nodes: list[BenchNode]
    pods: list[BenchPod]
    # With "dra", GPUs are devices in slices, and not an extended resource.
    rule: Rule = "plain"
    # The PlacementPolicy that every pod names. It means nothing to kube-scheduler.
    policy: PolicyName | None = None
    candidate_config: bytes = b""
    # All pods of the burst are one gang. It means nothing to kube-scheduler.
    gang: bool = False
    # After the measurements, the pods run and are deleted.
    whole_life: bool = False
    # Every other app is in the namespace SECOND.
    split: bool = False

    def size(self) -> Json:
        return {"nodes": len(self.nodes), "pods": len(self.pods)}

    def namespace_of(self, pod: BenchPod) -> str:
        return SECOND if self.split and (pod.app or pod.name)[-1] in "13579" else "default"

    def crowd(self, count: int) -> list[BenchPod]:
        """Pods that would fit a node, but for its resident."""
        cpu = max(node.size.cpu_milli for node in self.nodes)
        return [BenchPod(f"crowd-{n}", Size(cpu, 16 * (1 + n % 200))) for n in range(count)]

    def largest_pods(self) -> list[BenchPod]:
        most = max((pod.size.gpus for pod in self.pods), default=0)
        return [pod for pod in self.pods if most and pod.size.gpus == most]

    def policies(self) -> Iterator[Json]:
        if self.policy:
            yield {
                "apiVersion": API_VERSION,
                "kind": "PlacementPolicy",
                "metadata": {"name": self.policy, "namespace": "default"},
                "spec": _POLICIES[self.policy],
            }

    def cluster(self, nodes: list[BenchNode], residents: bool = False) -> Iterator[Json]:
        """The objects of a cluster that has these nodes, and maybe a small pod on each."""
        for node in nodes:
            room = self._quantities(node.size) | {"pods": str(PODS_PER_NODE)}
            labels = {GPU_MODEL: node.model, ZONE: node.zone}
            yield node_manifest(node.name, room, {k: v for k, v in labels.items() if v})
            if residents:
                pod = self.manifest(BenchPod(node.name, Size(1, 0)), "default-scheduler")
                yield pod | {"spec": pod["spec"] | {"nodeName": node.name}}
        if self.rule == "dra" and nodes:
            yield from _device_objects(nodes)

    def manifest(self, pod: BenchPod, scheduler: str) -> Json:
        requests = self._quantities(pod.size)
        resources: Json = {
            "requests": requests,
            "limits": {GPU: requests[GPU]} if GPU in requests else {},
        }
        spec: Json = {
            "schedulerName": scheduler,
            "containers": [{"name": "main", "image": "busybox", "resources": resources}],
        }
        labels = {"app": pod.app} if pod.app else {}
        alike = {"labelSelector": {"matchLabels": labels}}
        if pod.models:
            term = {
                "matchExpressions": [{"key": GPU_MODEL, "operator": "In", "values": pod.models}]
            }
            spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        elif pod.app and self.rule == "anti-affinity":
            apart = alike | {"topologyKey": "kubernetes.io/hostname"}
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [apart]}}
        elif pod.app and self.rule == "spread":
            even = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [alike | even]
        elif pod.size.gpus and self.rule == "dra":
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
            resources["claims"] = [{"name": "gpu"}]
        metadata = {"name": pod.name, "namespace": self.namespace_of(pod), "labels": labels}
        if self.policy:
            metadata["annotations"] = {POLICY: self.policy}
        if self.gang and pod.app:
            marks = {GANG: "bench", GANG_SIZE: str(len(self.pods))}
            metadata["annotations"] = marks | ({POLICY: self.policy} if self.policy else {})
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _quantities(self, size: Size) -> dict[str, str]:
        quantities = {"cpu": f"{size.cpu_milli}m", "memory": f"{size.memory_mib}Mi"}
        return quantities | ({GPU: str(size.gpus)} if size.gpus and self.rule != "dra" else {})


def synthetic(nodes: int, pods: int, seed: int, rule: Rule) -> Workload:
    """Like nodes in three zones, and pods of 20 sizes, as from 20 Deployments.

    With "distinct", no two pods have the same size.
    """
    choose = random.Random(seed)
    gpus = int(rule == "dra")
    sizes = [Size(10 * choose.randint(5, 50), 16 * choose.randint(4, 64), gpus) for _ in range(20)]
    apps = [choose.randrange(len(sizes)) for _ in range(pods)]
    own = [sizes[app] for app in apps]
    if rule == "distinct":
        drawn = choose.sample(range(450 * 1200), pods)
        own = [Size(50 + number % 450, 64 + number // 450) for number in drawn]
    node_size = Size(64_000, 262_144, 4 * gpus)
    return Workload(
        [BenchNode(f"node-{n}", node_size, zone=f"zone-{n % 3}") for n in range(nodes)],
        [BenchPod(f"pod-{n}", own[n], app=f"app-{app}") for n, app in enumerate(apps)],
        rule,
    )


def _device_objects(nodes: list[BenchNode]) -> Iterator[Json]:
    def manifest(kind: str, metadata: Json, spec: Json) -> Json:
        return {
            "apiVersion": "resource.k8s.io/v1",
            "kind": kind,
            "metadata": metadata,
            "spec": spec,
        }

    selector = {"cel": {"expression": f'device.driver == "{_DRIVER}"'}}
    yield manifest("DeviceClass", {"name": "gpu"}, {"selectors": [selector]})
    claim = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    yield manifest(
        "ResourceClaimTemplate", {"name": "gpu", "namespace": "default"}, {"spec": claim}
    )
    for node in nodes:
        spec = {
            "driver": _DRIVER,
            "nodeName": node.name,
            "pool": {"name": node.name, "resourceSliceCount": 1},
            "devices": [{"name": f"gpu-{number}"} for number in range(node.size.gpus)],
        }
        yield manifest("ResourceSlice", {"name": node.name}, spec)
