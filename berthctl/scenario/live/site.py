"""Follows a scenario's pods in one cluster, and waits for what that cluster does by itself."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection

import msgspec

from berth.api.names import ELECT, LINK, SCENARIO, VIRTUAL_NODE
from berth.api.scenarios.results import Usage
from berth.kube.calls import Request, resource_path
from berth.kube.objects import Json, Node, Pod, decode_node, decode_pod
from berth.kube.watch import Watch, list_all, start_watch
from berthctl.scenario.live import rest
from berthctl.scenario.live.objects import Objects
from berthctl.scenario.recording import usage_of

_PROBE = "berth-scenario-probe-"
_LOOK_SECONDS = 0.05


class Site:
    def __init__(self, objects: Objects, uid: str) -> None:
        self.objects = objects
        self.cluster = objects.cluster
        self.on_pod: Callable[[str, Pod | None], None] = lambda *_: None
        # What it is waiting for, for the message of a step that does not end.
        self.awaited = ""
        # Delegates are left out, as their source pods stand for them.
        self.pods: dict[str, Pod] = {}
        self._probes: dict[str, Pod] = {}
        self._own = {"labelSelector": f"{SCENARIO}={uid}"}

    async def follow(self, tasks: asyncio.TaskGroup) -> None:
        path = resource_path("pods")
        watch = Watch(self.cluster, path, decode_pod, self._saw, self._gone, selectors=self._own)
        await start_watch(tasks, watch)

    async def await_controllers(self) -> None:
        await self._until(self._controllers_busy)

    async def await_schedulers(self, ours: Collection[str]) -> None:
        """For those other than Berth's, which are named `ours`.

        Such a scheduler does not say when it is idle, and a refusal may be from an earlier step.
        But it has worked off its queue once it turns down a probe that came last.
        """

        def theirs() -> list[Pod]:
            return [pod for pod in self.pods.values() if pod.spec.scheduler_name not in ours]

        async def busy() -> str:
            return next(filter(None, map(rest.scheduler_busy, theirs())), "")

        await self._until(busy)
        pending = sorted(filter(rest.is_unplaced, theirs()), key=lambda pod: -pod.spec.priority)
        for last in {pod.spec.scheduler_name: pod for pod in pending}.values():
            # It may hear of the first before the step's nodes, and binds in the background.
            for _ in range(2):
                await self._probe(last)

    async def usage(self) -> Usage:
        real = f"!{VIRTUAL_NODE}"
        nodes = await list_all(
            self.cluster, resource_path("nodes"), decode_node, labelSelector=real
        )
        # A source may have a great many pods, and no node of its own.
        pods = await list_all(self.cluster, resource_path("pods"), decode_pod) if nodes else []
        return usage_of(nodes, pods)

    async def _controllers_busy(self) -> str:
        kinds, leaving = self.objects.kinds, self.objects.leaving
        while leaving:
            path, uid = leaving[-1]
            if (found := await self.cluster.find(path)) and found["metadata"]["uid"] == uid:
                return f"{found['kind']} {found['metadata']['name']} to be gone"
            leaving.pop()
        for node in await self._list("Node") if "Node" in kinds else ():
            if cause := rest.node_busy(msgspec.convert(node, Node)):
                return cause
        present = [k for k in rest.WORKLOADS if k in kinds]
        workloads = [(kind, each) for kind in present for each in await self._list(kind)]
        await self.cluster.catch_up()
        owned = defaultdict(list)
        for pod in self.pods.values():
            for owner in pod.metadata.owner_references:
                owned[owner.uid].append(pod)
        causes = (rest.workload_busy(k, w, owned[w["metadata"]["uid"]]) for k, w in workloads)
        return next(filter(None, causes), "")

    async def _list(self, kind: str) -> list[Json]:
        return await self.cluster.items_if_served(self.objects.kinds[kind].path(), **self._own)

    async def _probe(self, like: Pod) -> None:
        """A pod that no node can take, and that admission treats as it did `like`."""
        meta, name = like.metadata, _PROBE + secrets.token_hex(4)
        model = await self.cluster.find(resource_path("pods", meta.namespace, meta.name))
        if not model:
            return
        spec, first = model["spec"], model["spec"]["containers"][0]
        container = _some(first, "name", "image", "securityContext")
        container["resources"] = _some(first["resources"], "requests", "limits")
        await self.objects.create(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {
                    "name": name,
                    "namespace": meta.namespace,
                    "annotations": {ELECT: "false"},
                },
                "spec": _some(spec, "schedulerName", "priorityClassName", "securityContext")
                | {"containers": [container], "nodeSelector": {SCENARIO: "none"}},
            }
        )

        async def busy() -> str:
            probe = self._probes.get(name)
            return rest.scheduler_busy(probe) if probe else f"pod {name} to appear"

        await self._until(busy)
        await self.cluster.call(Request("DELETE", resource_path("pods", meta.namespace, name)))

    async def _until(self, busy: Callable[[], Awaitable[str]]) -> None:
        while cause := await busy():
            self.awaited = f"{cause}, in {self.cluster.context}"
            await asyncio.sleep(_LOOK_SECONDS)
        self.awaited = ""

    def _saw(self, pod: Pod) -> None:
        meta = pod.metadata
        if meta.name.startswith(_PROBE):
            self._probes[meta.name] = pod
        elif LINK not in meta.annotations:
            self.pods[meta.uid] = pod
            self.on_pod(meta.uid, pod)

    def _gone(self, uid: str, last: Pod | None) -> None:
        if self.pods.pop(uid, None):
            self.on_pod(uid, None)


def _some(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if key in fields}
