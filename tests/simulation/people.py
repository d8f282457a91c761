"""The source's users and controllers, and the targets' owners."""

import itertools
from functools import partial

from berth.api import names
from tests.support.builders import pod_json

_OWNERS = {"job": "Job", "replica": "ReplicaSet", "stateful": "StatefulSet"}
_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]


class Users:
    def __init__(self, world, gangs):
        self._world, self._timeline, self._store = world, world.timeline, world.source.pods
        self._numbers = itertools.count(1)
        # By name, for the pods that a controller would replace.
        self._manifests = {}
        self._replacements = 2
        self._store.observers.append(self._control)
        pick = self._timeline.random.choice
        self._share_handed_over = pick((0, 0, 0.3, 1))
        for name in ("red", "blue")[: pick((1, 1, 2))] if gangs else ():
            size, at = pick((2, 2, 3)), self._timeline.between(0.05, 8)
            marks = {names.GANG: name, names.GANG_SIZE: str(size)}
            for _ in range(size + pick((0, 0, 0, 0, 1, -1))):
                delay = at + self._timeline.between(0.001, 2)
                self._timeline.disturb(delay, partial(self._create_new, marks))
        for _ in range(pick((0, 1) if gangs else (2, 2, 3, 4))):
            self._timeline.disturb(self._timeline.between(0.05, 8), self._create_new)

    def delete(self, force=False):
        if self._store.objects:
            name = self._timeline.random.choice(list(self._store.objects))
            self._timeline.fault("pod force-deleted" if force else "pod deleted", name)
            self._delete(name, force)

    def edit(self):
        """Any write by someone else makes a conditional one of Berth's fail."""
        if self._store.objects:
            name = self._timeline.random.choice(list(self._store.objects))
            self._timeline.fault("pod edited", name)
            labels = {"edit": str(next(self._numbers))}
            self._store.patch("user", name, {"metadata": {"labels": labels}})

    def delete_all(self):
        self._replacements = 0
        for name in list(self._store.objects):
            self._delete(name)

    def _delete(self, name, force=False):
        self._world.promises.deleted_by_user(self._store.objects[name].view, force)
        self._store.delete("user", name, 0 if force else None)

    def _create_new(self, gang=None):
        timeline = self._timeline
        kind = timeline.random.choice(("job", "job", "replica", "stateful", "stateful", "bare"))
        annotations, meta = {}, {"namespace": "default"}
        if timeline.chance(self._share_handed_over):
            annotations |= {names.HANDOVER: "true", names.FILTER_WAIT: "1s"}
        if timeline.chance(0.15):
            annotations[names.TARGETS] = timeline.random.choice(list(self._world.targets))
        if timeline.chance(0.2):
            annotations[names.FAILOVER] = timeline.random.choice(("true", "true", "false"))
        if gang:
            annotations = gang | {k: v for k, v in annotations.items() if k == names.FAILOVER}
        if kind in _OWNERS:
            owner = {"apiVersion": "batch/v1" if kind == "job" else "apps/v1", "name": kind}
            owner |= {"kind": _OWNERS[kind], "uid": kind, "controller": True}
            meta["ownerReferences"] = [owner]
        manifest = pod_json(
            f"{kind}-{next(self._numbers)}",
            cpu=timeline.random.choice((1, 1, 2)),
            annotations=annotations,
            meta=meta,
            restartPolicy="Never" if kind == "job" else "Always",
            tolerations=_TOLERATIONS,
        )
        self._create(manifest)

    def _create(self, manifest):
        name = manifest["metadata"]["name"]
        if name.startswith(("replica", "stateful")):
            self._manifests[name] = manifest
        self._store.create("user", manifest)

    def _control(self, actor, old, new, last):
        pod, name = new.view, new.view.metadata.name
        if name not in self._manifests or not self._replacements:
            return
        delay = self._timeline.between(0.005, 0.2)
        if name.startswith("replica"):
            if pod.status.finished or pod.metadata.deletion_timestamp:
                manifest = self._manifests.pop(name)
                renamed = manifest["metadata"] | {"name": f"replica-{next(self._numbers)}"}
                self._replace(delay, manifest | {"metadata": renamed})
        elif last:
            self._replace(delay, self._manifests.pop(name))
        elif pod.status.finished and not pod.metadata.deletion_timestamp:
            self._timeline.disturb(delay, partial(self._delete_failed, name, pod.metadata.uid))

    def _replace(self, delay, manifest):
        self._replacements -= 1
        self._timeline.disturb(delay, partial(self._create, manifest))

    def _delete_failed(self, name, uid):
        if self._store.find(name, uid):
            self._delete(name)


class Owners:
    def __init__(self, world):
        self._world, self._timeline = world, world.timeline
        self._numbers = itertools.count(1)

    def delete_delegate(self, force=False):
        delegates = [
            (cluster, pod)
            for cluster in self._world.targets.values()
            for pod in cluster.pods.views()
            if names.SOURCE_UID in pod.metadata.labels
        ]
        if delegates:
            cluster, pod = self._timeline.random.choice(delegates)
            kind = "delegate force-deleted" if force else "delegate deleted"
            self._timeline.fault(kind, pod.metadata.name)
            self._world.promises.deleted_by_owner(pod, force)
            cluster.pods.delete("owner", pod.metadata.name, 0 if force else None)

    def run_own_pod(self, cluster):
        """It takes room with no regard for reservations, and ends by itself."""
        if cluster is self._world.source:
            return
        if nodes := [node for node, free in cluster.free().items() if free > 0]:
            name, node = f"local-{next(self._numbers)}", self._timeline.random.choice(nodes)
            self._timeline.fault("target's own pod takes room", name)
            fields = {"schedulerName": "default-scheduler", "restartPolicy": "Never"}
            manifest = pod_json(name, cpu=1, meta={"namespace": "default"}, nodeName=node, **fields)
            cluster.pods.create("owner", manifest)
