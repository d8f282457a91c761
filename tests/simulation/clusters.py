"""The source and the targets, each drawn from the seed."""

import math
from functools import cache

from berth.api import kinds, names
from tests.simulation.kubelets import Kubelets, cpus
from tests.simulation.store import traced_store
from tests.simulation.target_scheduler import TargetScheduler
from tests.support import builders

_PODS = "/api/v1/namespaces/default/pods"
# The name of the source when it is a `self` target too.
HOME = "home"


class Cluster:
    def __init__(self, timeline, name):
        self.name = name
        self.pods = traced_store(timeline, name)
        self._stores = {_PODS: self.pods}

    def serve(self, actor, request):
        for prefix, store in self._stores.items():
            if request.path.startswith(prefix):
                name, _, subresource = request.path[len(prefix) + 1 :].partition("/")
                return store.serve(actor, request, name, subresource)
        raise NotImplementedError(request.path)

    def expect(self, request):
        """Berth is about to send this write."""


class TargetCluster(Cluster):
    def __init__(self, world, name):
        timeline = world.timeline
        super().__init__(timeline, name)
        pick = timeline.random.choice
        self.sizes = {f"{name}-n{number}": pick((1, 2, 2, 4)) for number in range(pick((1, 2)))}
        self.nodes = [_node(*entry) for entry in self.sizes.items()]
        self.unreachable_until = 0.0
        self.failover_after = pick((math.inf, 25, 40, 300))
        self.quota = pick((math.inf, math.inf, 3))
        self.target_spec = {
            "endpoint": "127.0.0.1:1",
            "credentialsSecret": "link",
            "filterWait": pick(("2s", "30s")),
            "failoverAfter": "never" if self.failover_after == math.inf else self.failover_after,
        }
        if name == HOME:
            self.target_spec["self"] = True
        # The status of its ClusterTarget, and when the outage that it speaks of really began.
        self.target_status, self.recorded_outage = {}, None
        self.source_spec = {"namespaces": ["*"], "preBindWait": pick(("1s", "30s", "30s"))}
        if self.quota < math.inf:
            self.source_spec["quota"] = {"cpu": str(self.quota)}
        self.anchors = self._stores[kinds.ANCHOR.path()] = traced_store(timeline, f"{name}-anchor")
        self.anchors.create("owner", {"metadata": {"name": names.ANCHOR}})
        self.kubelets = Kubelets(world, self)
        self.scheduler = None if name == HOME else TargetScheduler(world, self)

    def expect(self, request):
        if request.method == "DELETE" and self.scheduler:
            self.scheduler.race(request.path.rpartition("/")[2])

    def has_room_for(self, sizes):
        """For pods of these sizes together, each of 1 or 2 CPUs."""
        delegates = [p for p in self.pods.views() if names.SOURCE_UID in p.metadata.labels]
        held = sum(cpus(delegate) for delegate in delegates if not delegate.status.finished)
        free = [max(0, n) for n in self.free().values()]
        pairs = sum(n // 2 for n in free)
        return sizes.count(2) <= pairs and sum(sizes) <= min(sum(free), self.quota - held)

    def free(self):
        """CPUs by node, as the API server has it."""
        free = dict(self.sizes)
        for pod in self.pods.views():
            if pod.spec.node_name in free and not pod.status.finished:
                free[pod.spec.node_name] -= cpus(pod)
        return free


@cache
def _node(name, size):
    return builders.node(name, room={"cpu": str(size)})
