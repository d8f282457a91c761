"""A cluster in memory: its API server, its nodes' kubelets, and what evicts their pods."""

from functools import partial

from berth.api.names import SOURCE_UID, VIRTUAL_NODE
from berth.clock import Clock
from berth.kube.matching import tolerates
from berth.kube.objects import Node, Pod, Taint
from berthctl.sandbox.kubelets import RUN_FOR, Kubelets
from berthctl.simulation.server import ApiServer
from berthctl.simulation.store import Stored


class Cluster:
    def __init__(self, clock: Clock, name: str) -> None:
        self.name = name
        self.clock = clock
        self.api = ApiServer(clock, name)
        # The first pod that a kubelet turned away, and why.
        self.rejection = ""
        self._nodes = self.api.store("Node").objects
        self._kubelets = Kubelets(clock, self.api)
        # By node, then by UID.
        self._pods: dict[str, dict[str, Pod]] = {}
        # The delegates that no kubelet has heard of. Starting one costs as much as placing it.
        self._unstarted: dict[str, Pod] = {}
        self.api.watch("Node", self._node_changed)
        self.api.watch("Pod", self._pod_changed)

    def start_pods(self) -> None:
        """Delegates that would just run stay Pending on their nodes until this is called."""
        for pod in self._unstarted.values():
            self._kubelets.pod_changed(pod)
        self._unstarted.clear()

    def _pod_changed(self, stored: Stored, last: bool) -> None:
        pod: Pod = stored.view
        meta = pod.metadata
        if not (node := pod.spec.node_name):
            return
        if pod.status.finished and not (pod.status.admitted or self.rejection):
            self.rejection = pod.status.message and f"{meta.name}: {pod.status.message}"
        on_node = self._pods.setdefault(node, {})
        new, on_node[meta.uid] = meta.uid not in on_node, pod
        if new and (known := self._nodes.get(node)) and known.view.spec.taints:
            self._heed_taints(pod, known.view)
        idle = not meta.deletion_timestamp and RUN_FOR not in meta.annotations
        if idle and SOURCE_UID in meta.labels and (new or meta.uid in self._unstarted):
            self._unstarted[meta.uid] = pod
            return
        self._unstarted.pop(meta.uid, None)
        if last:
            del on_node[meta.uid]
        if not (known := self._nodes.get(node)) or VIRTUAL_NODE not in known.view.metadata.labels:
            self._kubelets.pod_changed(pod)
            if last:
                self._kubelets.pod_removed(meta.uid, pod)

    def _node_changed(self, stored: Stored, last: bool) -> None:
        node: Node = stored.view
        if VIRTUAL_NODE in node.metadata.labels:
            return
        pods = list(self._pods.get(node.metadata.name, {}).values())
        if last:
            self._kubelets.node_removed(node.metadata.uid, node)
            for pod in pods:
                self._delete(pod, 0)
        else:
            self._kubelets.node_changed(node)
            for pod in pods:
                self._heed_taints(pod, node)

    def _heed_taints(self, pod: Pod, node: Node) -> None:
        for taint in (taint for taint in node.spec.taints if taint.effect == "NoExecute"):
            times = [t.toleration_seconds for t in pod.spec.tolerations if tolerates([t], taint)]
            if not times or times[0] is not None:
                self.clock.after((times and times[0]) or 0, partial(self._evict, pod, taint))

    def _evict(self, pod: Pod, taint: Taint) -> None:
        if (node := self._nodes.get(pod.spec.node_name)) and taint in node.view.spec.taints:
            self._delete(pod, None)

    def _delete(self, pod: Pod, grace: int | None) -> None:
        meta = pod.metadata
        self.api.store("Pod", meta.namespace).delete("cluster", meta.name, grace, {"uid": meta.uid})
