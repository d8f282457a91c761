"""Deployments, ReplicaSets, StatefulSets and Jobs: they make pods, and replace those that end."""

import itertools
import zlib
from collections.abc import Callable
from functools import partial

import msgspec

from berth.clock import Debounced, backoff
from berth.kube.objects import Json, Pod
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.store import Stored


class Workload:
    def __init__(self, cluster: Cluster, manifest: Json, create: Callable[[Json], None]) -> None:
        self.manifest = manifest
        self.uid: str = manifest["metadata"]["uid"]
        # By name, until they are gone.
        self._pods: dict[str, Pod | None] = {}
        # The revisions of those that have not ended, and are not being deleted.
        self._active: dict[str, str] = {}
        self._succeeded = self._failed = 0
        self._paused_until = 0.0
        self._clock = cluster.clock
        self._store = cluster.api.store("Pod", manifest["metadata"]["namespace"])
        self._create = create
        self._serials = itertools.count(1)
        self._sync_soon = Debounced(cluster.clock, self.sync)
        self._removed = False

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    def adopt(self, name: str) -> None:
        self._pods[name], self._active[name] = None, self._revision()

    def pod_changed(self, pod: Pod, last: bool) -> None:
        name = pod.metadata.name
        self._pods[name] = pod
        if (pod.status.finished or pod.metadata.deletion_timestamp) and name in self._active:
            del self._active[name]
            self._succeeded += pod.status.phase == "Succeeded"
            turned_away = pod.status.phase == "Failed" and not pod.status.admitted
            if turned_away or (self.kind == "Job" and pod.status.phase != "Succeeded"):
                self._failed += 1
                pause = backoff(self._failed, 10, 360)
                self._paused_until = self._clock.now() + pause
                self._clock.after(pause, self.sync)
            self._sync_soon.trigger()
        if last:
            del self._pods[name]
        if self.kind == "StatefulSet":
            if pod.status.finished and not pod.metadata.deletion_timestamp:
                self._delete(name)
            self._sync_soon.trigger()

    def remove(self) -> None:
        self._removed = True
        for name in list(self._pods):
            self._delete(name)

    def sync(self) -> None:
        if self._removed:
            return
        wanted, revision = self._wanted(), self._revision()
        if self.kind in ("Deployment", "StatefulSet"):
            for name in [name for name, own in self._active.items() if own != revision]:
                self._delete(name)
        if self.kind == "StatefulSet":
            return self._sync_in_order(wanted, revision)
        if len(self._active) > wanted:
            newest_first = list(reversed(self._active))
            for name in sorted(newest_first, key=self._is_bound)[: -wanted or None]:
                self._delete(name)
        while len(self._active) < wanted and self._clock.now() >= self._paused_until:
            name = f"{self.manifest['metadata']['name']}-{next(self._serials)}"
            if name not in self._store.objects:
                self._add(name, revision)

    def _sync_in_order(self, wanted: int, revision: str) -> None:
        names = [f"{self.manifest['metadata']['name']}-{number}" for number in range(wanted)]
        for name in sorted(self._active.keys() - set(names)):
            self._delete(name)
        for name in names:
            if name not in self._pods and self._clock.now() >= self._paused_until:
                self._add(name, revision)
            ordered = self.manifest["spec"].get("podManagementPolicy") != "Parallel"
            if ordered and not (name in self._active and self._is_bound(name)):
                return

    def _wanted(self) -> int:
        spec = self.manifest["spec"]
        if self.kind != "Job":
            return int(spec.get("replicas", 1))
        if spec.get("suspend") or self._failed > spec.get("backoffLimit", 6):
            return 0
        most: int = spec.get("parallelism", 1)
        if "completions" in spec:
            return max(0, min(most, int(spec["completions"]) - self._succeeded))
        return min(most, len(self._active)) if self._succeeded else most

    def _revision(self) -> str:
        template = msgspec.json.encode(self.manifest["spec"]["template"], order="sorted")
        return f"{zlib.crc32(template):08x}"

    def _is_bound(self, name: str) -> bool:
        return bool((pod := self._pods[name]) and pod.spec.node_name)

    def _add(self, name: str, revision: str) -> None:
        meta, template = self.manifest["metadata"], self.manifest["spec"]["template"]
        labels = {
            "Deployment": {"pod-template-hash": revision},
            "Job": dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), meta["name"]),
        }.get(self.kind, {})
        owner = {
            "apiVersion": self.manifest["apiVersion"],
            "kind": "ReplicaSet" if self.kind == "Deployment" else self.kind,
            "name": meta["name"],
            "uid": self.uid,
            "controller": True,
        }
        own = {
            "name": name,
            "namespace": meta["namespace"],
            "labels": template["metadata"].get("labels", {}) | labels,
            "annotations": template["metadata"].get("annotations", {}),
            "ownerReferences": [owner],
        }
        self._pods[name], self._active[name] = None, revision
        self._create({"apiVersion": "v1", "kind": "Pod", "metadata": own, "spec": template["spec"]})

    def _delete(self, name: str) -> None:
        self._active.pop(name, None)
        self._store.delete("controller", name)


class Workloads:
    def __init__(self, cluster: Cluster, create: Callable[[str, Json], None]) -> None:
        """`create` gets the id of the operation that is behind the pod."""
        self._cluster = cluster
        self._create = create
        self._by_uid: dict[str, Workload] = {}
        cluster.api.watch("Pod", self._pod_changed)

    def put(self, operation: str, manifest: Json) -> None:
        uid = manifest["metadata"]["uid"]
        workload = self._by_uid.get(uid) or self._add(operation, manifest)
        workload.manifest = manifest
        workload.sync()

    def remove(self, uid: str) -> None:
        if workload := self._by_uid.pop(uid, None):
            workload.remove()

    def stand_in_for_owner(self, operation: str, pod: Json, template: Json) -> Json:
        """A snapshot has a ReplicaSet's pods without the ReplicaSet. Each gets one of its own."""
        meta = pod["metadata"]
        uid = f"owner-{len(self._by_uid)}-{meta['namespace']}-{meta['name']}"
        head = {"name": meta["name"], "namespace": meta["namespace"], "uid": uid}
        kind = {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
        workload = self._add(operation, kind | {"metadata": head, "spec": {"template": template}})
        workload.adopt(meta["name"])
        owner = kind | {"name": meta["name"], "uid": uid, "controller": True}
        return pod | {"metadata": meta | {"ownerReferences": [owner]}}

    def _add(self, operation: str, manifest: Json) -> Workload:
        workload = Workload(self._cluster, manifest, partial(self._create, operation))
        self._by_uid[workload.uid] = workload
        return workload

    def _pod_changed(self, stored: Stored, last: bool) -> None:
        for owner in stored.view.metadata.owner_references:
            if workload := self._by_uid.get(owner.uid):
                workload.pod_changed(stored.view, last)
