"""The candidate's deciding code on a cluster in memory, wired as its daemon wires it."""

from functools import partial

from berth.api import names
from berth.api.references import Followed
from berth.framework.dra import SimulatedDra
from berth.framework.listers import OBJECT_KINDS, Change
from berth.kube.objects import Pod
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.kinds import KIND_NAMES, SOURCES
from berthctl.simulation.store import Stored
from candidate.core.copies.hosts import Served
from candidate.core.delegates.manifest import identify
from candidate.core.scheduler import CandidateScheduler, Settings

_NO_SCHEDULER = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "NotSimulated",
    "message": "that scheduler is not simulated",
}


class Candidate:
    """It works on a real Clock too: `core` can be served over gRPC."""

    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster = cluster
        # Why pods were left to the cluster's own scheduler.
        self.handovers: dict[str, None] = {}
        self._dra = SimulatedDra(())
        self._with_devices: set[str] = set()
        api = cluster.api
        self.core = core = CandidateScheduler(
            settings, cluster.clock, api, cluster.name, "simulated", self._dra
        )
        api.create({"kind": "Anchor", "metadata": {"name": names.ANCHOR}})
        api.watch("Anchor", lambda anchor, _: core.anchor.update(anchor.view))
        for change in OBJECT_KINDS:
            kind = KIND_NAMES[change.value.rpartition("/")[2]]
            api.watch(kind, partial(self._object_changed, change))
        api.watch("Node", self._node_changed)
        api.watch("Pod", self._pod_changed)
        for kind in SOURCES:
            api.watch(kind, self._source_changed)
        for followed in Followed:
            api.watch(followed, partial(self._copy_changed, followed))

    def _object_changed(self, kind: Change, stored: Stored, last: bool) -> None:
        uid = stored.view.metadata.uid
        if last:
            self.core.snapshot.objects.remove(kind, uid)
        else:
            self.core.snapshot.objects.put(kind, stored.view)
        if "resource.k8s.io" in kind.value:
            if last:
                self._dra.remove(stored.json["kind"], uid)
            else:
                self._dra.put(stored.json)

    def _node_changed(self, stored: Stored, last: bool) -> None:
        if names.VIRTUAL_NODE not in stored.view.metadata.labels:
            if last:
                self.core.snapshot.remove_node(stored.view.metadata.uid)
            else:
                self.core.snapshot.set_node(stored.view)

    def _pod_changed(self, stored: Stored, last: bool) -> None:
        pod: Pod = stored.view
        meta = pod.metadata
        if (last or pod.status.finished) and meta.uid in self._with_devices:
            self._with_devices.remove(meta.uid)
            self._dra.release(meta.namespace, meta.name)
        if last:
            return self.core.ledger.pod_removed(meta.uid, pod)
        self.core.ledger.pod_changed(pod)
        if names.HANDOVER_REASON in meta.annotations and not pod.status.conditions:
            self._take_handover(pod)

    def _take_handover(self, pod: Pod) -> None:
        """Only a pod that is pinned to its node leaves that scheduler nothing to choose."""
        meta, identity = pod.metadata, identify(pod.metadata)
        store = self.cluster.api.store("Pod", meta.namespace)
        delegate = identity and self.core.ledger.find(identity.link, identity.uid, identity.attempt)
        if (node := meta.annotations.get(names.PINNED_TO)) and delegate and delegate.estimate:
            if store.bind("scheduler", meta.name, node, {"uid": meta.uid}).ok:
                self._dra.allocate(delegate.estimate.cycle, meta.namespace, meta.name)
                self._with_devices.add(meta.uid)
        elif not pod.spec.node_name and not meta.deletion_timestamp:
            self.handovers[meta.annotations[names.HANDOVER_REASON]] = None
            change = {"metadata": {"uid": meta.uid}, "status": {"conditions": [_NO_SCHEDULER]}}
            store.patch("scheduler", meta.name, change, "status")

    def _source_changed(self, stored: Stored, last: bool) -> None:
        if last:
            self.core.grants.remove(stored.view.metadata.uid)
        else:
            self.core.grants.update(stored.view)

    def _copy_changed(self, kind: Followed, stored: Stored, last: bool) -> None:
        meta, keeper = stored.view.metadata, self.core.copies.keeper
        if kind is Followed.INGRESS:
            if last:
                keeper.hosts.remove(meta.uid)
            else:
                keeper.hosts.update(Served.parse(stored.raw))
        if names.SOURCE in meta.labels:
            if last:
                keeper.copy_removed(meta.uid)
            else:
                keeper.copy_changed(kind, meta)
