"""A target's kubelets. What they run is the truth, and the API server hears of it later."""

from functools import partial

from berth.clock import timestamp
from berthctl.sandbox import pod_states

_WIPED = {"containerStatuses": None, "conditions": None, "podIP": None, "podIPs": None}
_REJECTED = {"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: no room"}


def cpus(pod):
    return int(pod.spec.containers[0].resources.requests["cpu"])


class Kubelets:
    def __init__(self, world, cluster):
        self._timeline, self._promises, self._faults = world.timeline, world.promises, world.faults
        self._cluster, self._store = cluster, cluster.pods
        # By UID.
        self.running = {}
        self._store.observers.append(self._observe)

    def restart(self):
        """A restarted kubelet may reject a pod that it has run, in the usual words."""
        for pod in self._store.views():
            if pod.status.phase == "Running" and pod.metadata.uid in self.running:
                self._timeline.fault("kubelet rejects a running pod", pod.metadata.name)
                self._halt(pod, "rejected")
                return self._write(pod, _WIPED | _REJECTED)

    def _observe(self, actor, old, new, last):
        pod, before = new.view, old and old.view
        if pod.spec.node_name not in self._cluster.sizes or last:
            return
        if not (before and before.spec.node_name):
            self._later(self._admit, pod)
        elif pod.metadata.deletion_timestamp and not before.metadata.deletion_timestamp:
            self._later(self._terminate, pod)

    def _later(self, act, pod, *details):
        delay = self._timeline.between(0.002, self._faults.kubelet_lag)
        self._timeline.disturb(delay, partial(act, pod, *details))

    def _current(self, pod):
        return self._store.find(pod.metadata.name, pod.metadata.uid)

    def _admit(self, pod):
        current, node = self._current(pod), pod.spec.node_name
        if not current or current.metadata.deletion_timestamp:
            return
        used = sum(cpus(other) for other in self.running.values() if other.spec.node_name == node)
        if used + cpus(pod) > self._cluster.sizes[node] or self._faults.kubelet_rejects():
            self._timeline.fault("kubelet rejects a new pod", pod.metadata.name)
            self._promises.stopped(pod, "rejected")
            return self._write(pod, _REJECTED)
        self._timeline.note(node, "starts", pod.metadata.name)
        self.running[pod.metadata.uid] = pod
        self._promises.started(pod)
        self._later(self._report_running, pod)
        if pod.spec.restart_policy == "Never":
            code = self._timeline.random.choice((0, 0, 0, 1))
            self._timeline.disturb(self._timeline.between(0.01, 20), partial(self._exit, pod, code))

    def _report_running(self, pod):
        if pod.metadata.uid in self.running:
            self._write(pod, pod_states.running(pod, timestamp(self._timeline.wall())))

    def _exit(self, pod, code):
        if pod.metadata.uid in self.running:
            self._halt(pod, "failed" if code else "succeeded")
            self._write(pod, pod_states.ended(pod, code, timestamp(self._timeline.wall())))

    def _terminate(self, pod):
        takes = self._timeline.between(0.01, 5) if pod.metadata.uid in self.running else 0
        self._timeline.disturb(takes, partial(self._terminated, pod))

    def _terminated(self, pod):
        code = 137
        if pod.metadata.uid in self.running:
            code = self._timeline.random.choice((0, 143))
            self._halt(pod, "killed" if code else "succeeded")
        self._write(pod, pod_states.ended(pod, code, timestamp(self._timeline.wall())))
        self._later(self._finish_deletion, pod)

    def _finish_deletion(self, pod):
        self._store.delete("kubelet", pod.metadata.name, 0, {"uid": pod.metadata.uid})

    def _halt(self, pod, outcome):
        self._timeline.note(pod.spec.node_name, "stops", pod.metadata.name, outcome)
        del self.running[pod.metadata.uid]
        self._promises.stopped(pod, outcome)

    def _write(self, pod, status):
        if (current := self._current(pod)) and not current.status.finished:
            self._store.patch("kubelet", pod.metadata.name, {"status": status}, "status")
