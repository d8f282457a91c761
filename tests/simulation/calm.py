"""The simulation's world with no faults and no users, for tests that script both ends together."""

import math

from berth.api import names
from berth.kube.objects import find_condition
from tests.simulation.leftovers import leftovers
from tests.simulation.timeline import Timeline
from tests.simulation.world import World
from tests.support import builders


class Calm(World):
    def __init__(self, **sizes):
        """The CPUs of each target's nodes. One named `home` is the source itself."""
        super().__init__(Timeline(1, False), tuple(sizes), scripted=True)
        for name, cluster in self.targets.items():
            cluster.sizes = {f"{name}-n{number}": n for number, n in enumerate(sizes[name])}
            cluster.nodes = [
                builders.node(node, {"node": node}, {"cpu": str(n)})
                for node, n in cluster.sizes.items()
            ]
            cluster.quota, cluster.source_spec = math.inf, {"namespaces": ["*"]}
            cluster.target_spec["filterWait"] = "30s"

    def create(self, name, cpu=1, annotations=None, **fields):
        meta = {"namespace": "default"} | fields.pop("meta", {})
        manifest = builders.pod_json(name, cpu, annotations, meta=meta, **fields)
        self.source.pods.create("user", manifest)

    def delete(self, *pods):
        for name in pods:
            self.promises.deleted_by_user(self.pod(name), False)
            self.source.pods.delete("user", name)

    def wait(self, seconds):
        self.timeline.run_until(self.timeline.now + seconds)

    def pod(self, name):
        return self.source.pods.objects[name].view

    def reason(self, name):
        return find_condition(self.pod(name).status.conditions, "PodScheduled").get("message")

    def places(self, prefix=""):
        """The target of each such pod, or "" while it waits."""
        return [
            pod.metadata.annotations.get(names.PLACED_ON, "").partition("/")[0]
            for pod in self.source.pods.views()
            if pod.metadata.name.startswith(prefix)
        ]

    def free(self, target):
        """The CPUs that its candidate would give away."""
        return self.candidates[target].leader.core.snapshot.totals()[1]["cpu"] / 1000

    def clean_up(self):
        self.delete(*self.source.pods.objects)
        self.wait(60)
        assert not list(leftovers(self))
