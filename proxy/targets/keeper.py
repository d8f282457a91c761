"""Follows (Cluster)Targets live, and owns each one's link, virtual node and status.

The proxy of a share keeps links alone, and reads the rest as the main proxy writes it.
"""

import asyncio
import logging
import time
from dataclasses import dataclass

from berth.api import kinds
from berth.api.names import TARGET_SPEC, VIRTUAL_NODE
from berth.clock import timestamp
from berth.kube.calls import patch, resource_path
from berth.kube.client import ApiError
from berth.kube.heartbeat import HEARTBEAT_SECONDS
from berth.kube.objects import Node, Object, Pod, decode_node, decode_object, decode_pod
from berth.kube.watch import Watch, start_watch
from berth.link.v1 import link_pb2 as wire
from berth.runtime.leadership import Term
from berth.tasks import happens_within
from proxy.core.scheduler import ProxyScheduler, Settings
from proxy.core.targets.fleet import NO_NODE_YET, Target, key_of_node, virtual_node_name
from proxy.core.targets.node_labels import relabel
from proxy.kubelet.server import OFF, Kubelet
from proxy.link.linker import Linker
from proxy.link.reception import Reception
from proxy.link.session import Sessions
from proxy.shares import has_pods
from proxy.targets.target_status import status_of
from proxy.targets.virtual_nodes import (
    KubeletEndpoint,
    VirtualNodeError,
    advertise,
    delete_node,
    keep_ready,
)

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_LOOK_SECONDS = 5.0


@dataclass
class _Kept:
    target: Target
    # None once it is deleted.
    resource: Object | None
    changed: asyncio.Event
    linker: Linker
    next_heartbeat: float = 0.0
    # When the shares' pods may next be looked for in a deleted target.
    next_look: float = 0.0


class Keeper:
    def __init__(
        self,
        term: Term,
        scheduler: ProxyScheduler,
        hello: wire.Hello,
        settings: Settings,
        reception: Reception,
        kubelet: Kubelet | None,
    ) -> None:
        self._kubelet = kubelet
        self._term = term
        self._reception = reception
        self._client = term.client
        self._scheduler = scheduler
        self._fleet = scheduler.fleet
        self._hello = hello
        self._settings = settings
        self._is_main = settings.share.rest
        self._tasks = term.tasks
        self._kept: dict[str, _Kept] = {}
        self._nodes: dict[str, Node] = {}
        self._started = asyncio.Event()

    async def watch(self) -> None:
        for kind in (kinds.CLUSTER_TARGET, kinds.TARGET):
            changed, removed = self._target_changed, self._target_removed
            watch = Watch(self._client, kind.path(), decode_object, changed, removed)
            await start_watch(self._tasks, watch)
        nodes = Watch(
            self._client,
            resource_path("nodes"),
            decode_node,
            self._node_changed,
            self._node_removed,
            selectors={"labelSelector": VIRTUAL_NODE},
        )
        await start_watch(self._tasks, nodes)

    def start(self) -> None:
        """Call only once the pods are known, since a node without pods may be deleted."""
        self._started.set()
        if self._kubelet:
            self._kubelet.tls.on_change = self._review_all

    def _review_all(self) -> None:
        for kept in self._kept.values():
            kept.changed.set()

    def _concerns(self, namespace: str) -> bool:
        return self._is_main or not namespace or self._settings.share.covers(namespace)

    def _target_changed(self, resource: Object) -> None:
        if not self._concerns(resource.metadata.namespace):
            return
        kept = self._keep(self._fleet.update(resource))
        if not kept.resource or kept.resource.spec != resource.spec:
            kept.next_heartbeat = 0.0
        kept.resource, kept.next_look = resource, 0.0
        kept.changed.set()

    def _target_removed(self, uid: str, last: Object | None) -> None:
        for kept in self._kept.values():
            if kept.resource and kept.resource.metadata.uid == uid:
                kept.resource = None
                self._fleet.delete(kept.target)
                kept.changed.set()

    def _node_changed(self, node: Node) -> None:
        name = node.metadata.name
        if (key := key_of_node(name)) is None or node.metadata.deletion_timestamp:
            return
        if not self._concerns(key.rpartition("/")[0]):
            return
        self._nodes[name] = node
        # A node without a Target is left from one that was deleted while the proxy was down.
        last_spec = node.metadata.annotations.get(TARGET_SPEC, "")
        kept = self._kept.get(key) or self._keep(self._fleet.add_deleted(key, last_spec))
        self._fleet.set_node(kept.target, "", node)
        if not node.ready:
            kept.next_heartbeat = 0.0
        kept.changed.set()

    def _node_removed(self, uid: str, last: Node | None) -> None:
        for name in [name for name, node in self._nodes.items() if node.metadata.uid == uid]:
            del self._nodes[name]
            if kept := self._kept.get(key_of_node(name) or ""):
                self._fleet.set_node(kept.target, NO_NODE_YET)
                kept.next_heartbeat = 0.0
                kept.changed.set()

    def _keep(self, target: Target) -> _Kept:
        if target.key not in self._kept:
            changed, namespace = asyncio.Event(), self._settings.namespace
            hello = wire.Hello(target=target.key)
            hello.MergeFrom(self._hello)
            sessions = Sessions(self._scheduler, target, hello, changed.set)
            linker = Linker(self._term, self._reception, namespace, sessions)
            self._kept[target.key] = _Kept(target, None, changed, linker)
            self._tasks.create_task(self._tend(self._kept[target.key]))
        return self._kept[target.key]

    async def _tend(self, kept: _Kept) -> None:
        await self._started.wait()
        await (self._tend_all(kept) if self._is_main else self._tend_link(kept))
        del self._kept[kept.target.key]
        self._fleet.forget(kept.target)
        kept.linker.stop()

    async def _tend_link(self, kept: _Kept) -> None:
        while not self._unused(kept):
            kept.changed.clear()
            await kept.linker.follow_spec()
            pause = _RETRY_SECONDS if kept.target.deleted else HEARTBEAT_SECONDS
            await happens_within(kept.changed, pause)

    async def _tend_all(self, kept: _Kept) -> None:
        target = kept.target
        squatters = self._tasks.create_task(self._squatters_of(target).run())
        while True:
            kept.changed.clear()
            pause = _RETRY_SECONDS if target.deleted else HEARTBEAT_SECONDS
            try:
                await kept.linker.follow_spec()
                if self._unused(kept) and not await self._shares_may_use(kept):
                    if node := self._node_of(target):
                        await delete_node(self._client, node)
                    if self._unused(kept):
                        break
                await self._heartbeat(kept)
                await self._write_status(kept)
                await self._update_node(target)
                pause = min(pause, kept.next_heartbeat - time.monotonic())
            except ApiError as error:
                log.warning("target %s: %s", target.key, error)
                pause = _RETRY_SECONDS
            await happens_within(kept.changed, max(pause, 0.01))
        squatters.cancel()

    async def _shares_may_use(self, kept: _Kept) -> bool:
        if not self._settings.share.namespaces:
            return False
        due, now = kept.next_look, time.monotonic()
        if now >= due:
            kept.next_look = now + _LOOK_SECONDS
        # The first look waits too, for the shares to learn of the deletion.
        if not 0 < due <= now:
            return True
        for plan in self._settings.plans:
            if await has_pods(self._client, plan.name, kept.target.key):
                return True
        return not self._unused(kept)

    def _squatters_of(self, target: Target) -> Watch[Pod]:
        fields = [f"spec.nodeName={virtual_node_name(target.key)}"]
        fields += [f"spec.schedulerName!={plan.name}" for plan in self._settings.plans]
        return Watch(
            self._client,
            resource_path("pods"),
            decode_pod,
            self._scheduler.squatters.pod_changed,
            lambda uid, last: None,
            selectors={"fieldSelector": ",".join(fields)},
        )

    def _unused(self, kept: _Kept) -> bool:
        # Pods whose node is gone get collected, so a deleted target's node outlives its pods.
        return not kept.resource and not self._scheduler.pods.roster.uses(kept.target.key)

    async def _heartbeat(self, kept: _Kept) -> None:
        if time.monotonic() >= kept.next_heartbeat:
            kept.next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            name = virtual_node_name(kept.target.key)
            spec = kept.resource.spec if kept.resource and not kept.target.spec_problem else None
            try:
                await keep_ready(self._client, name, self._nodes.get(name), spec)
            except VirtualNodeError as error:
                self._fleet.set_node(kept.target, str(error))

    async def _update_node(self, target: Target) -> None:
        node = self._node_of(target)
        if node and not target.deleted and (request := relabel(node, target.labels)):
            await self._client.call(request)
        if node := self._node_of(target):
            await advertise(self._client, node, self._endpoint(target))

    def _node_of(self, target: Target) -> Node | None:
        return self._nodes.get(virtual_node_name(target.key))

    def _endpoint(self, target: Target) -> KubeletEndpoint:
        return self._kubelet.endpoint(target) if self._kubelet else OFF

    async def _write_status(self, kept: _Kept) -> None:
        if not (resource := kept.resource):
            return
        target = kept.target
        status = status_of(
            target, self._endpoint(target).condition, resource.status, timestamp(time.time())
        )
        if status != resource.status:
            kind = kinds.TARGET if target.namespace else kinds.CLUSTER_TARGET
            path = kind.path(target.namespace, target.name, "status")
            change = [{"op": "add", "path": "/status", "value": status}]
            await self._client.call(patch(path, change, "application/json-patch+json"))
