"""What must hold at every moment. Checked at each write to a store and each start of a pod.

It judges by what the kubelets really ran and who really deleted what, never by Berth's beliefs.
"""

from dataclasses import dataclass

from berth.api.names import SOURCE_UID
from tests.simulation.calls import Berth
from tests.simulation.clusters import HOME
from tests.simulation.outages import TARGET_LOST
from tests.simulation.timeline import ViolationError


@dataclass
class Life:
    """The truth about one source pod."""

    name: str
    # The node on which it started, and how its latest delegate ended.
    started_on: str = ""
    running: bool = False
    outcome: str = ""
    deleted_by_user: bool = False
    delegate_deleted_by_owner: bool = False
    # Berth had the right to give it up, as its target was lost.
    evicted: bool = False
    # Someone chose not to wait for it to stop.
    forced: bool = False
    # It has finished, is being deleted, or is gone.
    over: bool = False


class Promises:
    def __init__(self, world):
        self._world = world
        self._lives = {}
        self._rejected = set()

    def deleted_by_user(self, pod, force):
        life = self._lives[pod.metadata.uid]
        life.deleted_by_user = True
        life.forced |= force

    def deleted_by_owner(self, delegate, force):
        life = self._life_of(delegate)
        life.delegate_deleted_by_owner = True
        life.forced |= force

    def started(self, delegate):
        if not (life := self._life_of(delegate)):
            return
        node = delegate.spec.node_name
        if life.started_on:
            raise ViolationError("ran twice", f"{life.name} on {life.started_on}, then on {node}")
        life.started_on, life.running, life.outcome = node, True, ""
        self._world.gangs.started(self._uid_of(delegate), node)
        namesakes = [other for other in self._lives.values() if other.name == life.name]
        running = [other for other in namesakes if other.running]
        if any(not earlier.forced for earlier in running[:-1]):
            raise ViolationError("ran beside its predecessor", life.name)

    def stopped(self, delegate, outcome):
        if life := self._life_of(delegate):
            life.running, life.outcome = False, outcome
            self._world.gangs.stopped(self._uid_of(delegate))
            if outcome == "rejected":
                self._rejected.add(delegate.metadata.uid)

    def source_changed(self, actor, old, new, last):
        pod = new.view
        life = self._lives.setdefault(pod.metadata.uid, Life(pod.metadata.name))
        life.over = pod.status.finished or bool(pod.metadata.deletion_timestamp)
        if not isinstance(actor, Berth):
            return
        before = old.view
        if pod.spec.node_name.startswith(f"{HOME}-"):
            return self._check_direct_bind(before, pod)
        if before.status.finished and pod.status.phase != before.status.phase:
            raise ViolationError("left a terminal phase", life.name)
        outages = self._world.outages
        outages.check_write(actor, before, pod)
        if life.over and outages.may_evict(actor, before):
            life.evicted = life.forced = True
        if pod.status.finished and not before.status.finished:
            self._check_ending(life, pod)
        if pod.status.phase == "Running" and not life.started_on:
            raise ViolationError("false status", f"{life.name} is Running and never started")
        evicted = life.evicted and pod.status.reason == TARGET_LOST
        if pod.metadata.deletion_timestamp and not (life.deleted_by_user or evicted):
            raise ViolationError("wrongly deleted", f"{life.name}, by {actor}")
        if pod.metadata.labels != before.metadata.labels:
            raise ViolationError("overwritten", f"the labels of {life.name}")

    def target_changed(self, actor, old, new, last):
        if not isinstance(actor, Berth) or not old:
            return
        pod = new.view
        if not (life := self._life_of(pod)):
            raise ViolationError("overwritten", f"the target's own {pod.metadata.name}")
        if pod.metadata.deletion_timestamp and not old.view.metadata.deletion_timestamp:
            useless = not pod.spec.node_name or pod.metadata.uid in self._rejected
            if not (life.over or useless):
                raise ViolationError("wrongly deleted", f"the delegate of {life.name}, by {actor}")

    def _check_direct_bind(self, before, pod):
        world, name = self._world, pod.metadata.name
        if before.spec.node_name:
            raise ViolationError("not ordinary", f"Berth wrote to {name} on a real node")
        if pod.metadata.finalizers or any(not t.toleration_seconds for t in pod.spec.tolerations):
            raise ViolationError("not ordinary", f"{name} has a finalizer or lifted tolerations")
        # A candidate that restarts forgets its charges, and one that lags lets them run out.
        candidate = world.candidates[HOME].leader
        undisturbed = candidate.number == 1 and candidate.troubled_until < 0
        if undisturbed and world.source.free()[pod.spec.node_name] < 0:
            raise ViolationError("overcommitted", f"{pod.spec.node_name}, by {name}")
        world.timeline.faults["(pod bound directly)"] += 1

    def _check_ending(self, life, pod):
        if pod.status.phase == "Succeeded":
            if life.outcome != "succeeded":
                raise ViolationError("false status", f"{life.name} did not succeed")
        elif not (
            life.deleted_by_user
            or life.delegate_deleted_by_owner
            or life.outcome == "failed"
            or (life.evicted and pod.status.reason == TARGET_LOST)
            or (life.outcome == "rejected" and pod.status.reason == "OutOfcpu")
        ):
            raise ViolationError("failed for no cause", f"{life.name}: {pod.status.message}")

    def _life_of(self, delegate):
        return self._lives.get(self._uid_of(delegate))

    def _uid_of(self, delegate):
        return delegate.metadata.labels.get(SOURCE_UID, delegate.metadata.uid)
