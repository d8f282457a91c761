"""Lost targets: which pods may turn unready or be evicted, and when they must."""

import json
import math
from dataclasses import dataclass
from functools import partial

from berth.api import names
from berth.kube.objects import find_condition
from tests.simulation.timeline import ViolationError

TARGET_LOST = "TargetLost"
_LOST_AFTER = 20.0
# For a proxy with no trouble of its own to act, and to finish backing off after such trouble.
_LEEWAY = 12.0


@dataclass
class _Outage:
    """A span in which one proxy term had no link to one target."""

    noticed: float
    # Earlier than that, if the Target's status carried it over from another term.
    began: float
    ended: float = math.inf


class Outages:
    def __init__(self, world):
        self._world, self._timeline = world, world.timeline
        self._spans = {}

    def begin(self, term, target, inherited=None):
        now = self._timeline.now
        outage = _Outage(now, now if inherited is None else inherited)
        self._spans.setdefault((term, target), []).append(outage)
        patience = self._world.targets[target].failover_after
        for seconds, evicting in ((_LOST_AFTER, False), (patience, True)):
            if seconds < math.inf:
                check = partial(self._check_acted, term, target, outage, evicting)
                term.after(seconds + _LEEWAY, check)

    def end(self, term, target):
        self._spans[term, target][-1].ended = self._timeline.now

    def began(self, term, target):
        """None while there is a link."""
        outage = self._spans[term, target][-1]
        return outage.began if outage.ended == math.inf else None

    def may_evict(self, actor, pod):
        if not (outage := self._lost(actor, pod)) or not _fails_over(pod):
            return False
        return actor.decided_at >= outage.began + self._world.targets[_target(pod)].failover_after

    def check_write(self, actor, before, pod):
        name = pod.metadata.name
        if pod.status.reason == TARGET_LOST != before.status.reason:
            if not self.may_evict(actor, before):
                raise ViolationError("wrongly evicted", f"{name}, by {actor}")
            self._timeline.fault("pod evicted from a lost target", name)
        if _readiness(pod).get("reason") == TARGET_LOST != _readiness(before).get("reason"):
            if not self._lost(actor, before):
                raise ViolationError("false status", f"the target of {name} is not lost")
            self._timeline.fault("pod unready in a lost target", name)

    def _lost(self, actor, pod):
        for outage in self._spans.get((actor.term, _target(pod)), ()):
            if outage.noticed + _LOST_AFTER <= actor.decided_at <= outage.ended:
                return outage

    def _check_acted(self, term, target, outage, evicting):
        if outage.ended < math.inf or term.troubled_until + _LEEWAY > outage.noticed:
            return
        for pod in self._world.source.pods.views():
            if _target(pod) != target or pod.status.finished or not pod.spec.node_name:
                continue
            if _readiness(pod).get("status") == "True":
                raise ViolationError("lost target ignored", f"{pod.metadata.name} is Ready")
            if evicting and _fails_over(pod) and pod.status.phase == "Running":
                raise ViolationError("lost target ignored", f"{pod.metadata.name} is not evicted")


def _target(pod):
    return json.loads(pod.metadata.annotations.get(names.CHOICE, "{}")).get("target")


def _readiness(pod):
    return find_condition(pod.status.conditions, "Ready")


def _fails_over(pod):
    """Users name each pod after its kind of owner."""
    replica = pod.metadata.name.startswith("replica")
    return pod.metadata.annotations.get(names.FAILOVER, "true" if replica else "false") == "true"
