"""A target's own scheduler: it places handed-over pods, late or just as they are withdrawn."""

from functools import partial

from tests.simulation.kubelets import cpus

_NO_ROOM = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}


class TargetScheduler:
    def __init__(self, world, cluster):
        self._timeline, self._faults = world.timeline, world.faults
        self._cluster, self._store = cluster, cluster.pods
        self._without_room = []
        self._store.observers.append(self._observe)

    def race(self, name):
        stored = self._store.objects.get(name)
        if stored and not stored.view.spec.node_name and self._timeline.chance(0.5):
            self._timeline.fault("bind races a withdrawal", name)
            self._try_in(self._timeline.between(0.0005, 0.02), stored.view)

    def _observe(self, actor, old, new, last):
        pod = new.view
        if not old and not pod.spec.node_name:
            slow = self._faults.raging and self._timeline.chance(0.6)
            self._try_in(self._timeline.between(*((1, 15) if slow else (0.005, 0.5))), pod)
        elif last or pod.status.finished:
            while self._without_room:
                self._try_in(self._timeline.between(0.005, 2), self._without_room.pop())

    def _try_in(self, seconds, pod):
        self._timeline.disturb(seconds, partial(self._try, pod.metadata.name, pod.metadata.uid))

    def _try(self, name, uid):
        pod = self._store.find(name, uid)
        if not pod or pod.spec.node_name or pod.metadata.deletion_timestamp:
            return
        if nodes := [node for node, free in self._cluster.free().items() if free >= cpus(pod)]:
            self._store.bind("scheduler", name, self._timeline.random.choice(nodes), {"uid": uid})
        else:
            self._without_room.append(pod)
            self._store.patch("scheduler", name, {"status": {"conditions": [_NO_ROOM]}}, "status")
