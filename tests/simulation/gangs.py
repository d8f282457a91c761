"""What is promised of gangs, judged by the stores and the kubelets alone."""

import json
from collections import defaultdict

from berth.api import names
from tests.simulation.kubelets import cpus
from tests.simulation.timeline import ViolationError


def gang_of(pod):
    return pod.metadata.annotations.get(names.GANG)


def size_of(pod):
    return int(pod.metadata.annotations[names.GANG_SIZE])


def is_over(pod):
    return pod.status.finished or bool(pod.metadata.deletion_timestamp)


class GangPromises:
    def __init__(self, world):
        self._world = world
        # By gang, then by UID: the live members, and where each of those runs.
        self._members, self._running = defaultdict(dict), defaultdict(dict)
        self._gangs = {}
        # By gang and target: the live members whose choice it is.
        self._chosen = defaultdict(set)
        # The (gang, target) for which all members were once ready at the same time.
        self._whole = set()

    def source_changed(self, actor, old, new, last):
        pod, uid = new.view, new.view.metadata.uid
        if not (gang := gang_of(pod)):
            return
        self._gangs[uid] = gang
        self._members[gang][uid] = pod
        if is_over(pod):
            del self._members[gang][uid]
            self._running[gang].pop(uid, None)
        choice = json.loads(pod.metadata.annotations.get(names.CHOICE, "{}")).get("target")
        for name, cluster in self._world.targets.items():
            chosen = self._chosen[gang, name]
            # A pod that is bound directly records no choice.
            if choice == name or cluster is self._world.source:
                chosen.add(uid)
            elif choice is not None or names.CHOICE in pod.metadata.annotations:
                chosen.discard(uid)
            # The proxy may not have heard yet that one was deleted.
            if len(chosen) >= size_of(pod):
                self._whole.add((gang, name))

    def started(self, uid, node):
        gang, target = self._gangs.get(uid), node.partition("-")[0]
        if not gang or uid not in self._members[gang]:
            return
        if (gang, target) not in self._whole:
            raise ViolationError("gang started in part", f"{gang} in {target}")
        if elsewhere := set(self._running[gang].values()) - {target}:
            raise ViolationError("gang split", f"{gang} runs in {target} and {min(elsewhere)}")
        self._running[gang][uid] = target
        self._world.timeline.faults["(gang member started)"] += 1

    def stopped(self, uid):
        if gang := self._gangs.get(uid):
            self._running[gang].pop(uid, None)


def could_go(world, pod, target):
    """Whether a waiting member's gang is due in that target, if it has room for these CPUs."""
    live = [p for p in world.source.pods.views() if gang_of(p) == gang_of(pod) and not is_over(p)]
    homes = [p.metadata.annotations.get(names.PLACED_ON, "").partition("/")[0] for p in live]
    waiting = [p for p, home in zip(live, homes, strict=True) if not home]
    started = set(filter(None, homes))
    if started - {target} or (not started and len(live) < size_of(pod)):
        return None
    if any(p.spec.node_name for p in waiting) and world.targets[target] is world.source:
        return None
    return [cpus(member) for member in waiting]
