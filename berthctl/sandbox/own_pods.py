"""Lets Helm finish its waits in a sandbox, whose source has no node for the charts' own pods.

An uninstall hook's real command is run. A daemon's pod is only reported Running, since
`berthctl sandbox start` runs the daemon. A load balancer's address is its Service's own.
"""

import asyncio
import json
import logging
import time
from pathlib import Path

from berth.clock import timestamp
from berth.errors import UserError
from berth.kube.calls import Request, patch, resource_path
from berth.kube.client import Client
from berth.kube.objects import Json, Meta, Object, Pod, decode_object, decode_pod, find_condition
from berth.kube.watch import Watch, start_watch
from berthctl.sandbox import pod_states
from berthctl.sandbox.containers import Container
from berthctl.sandbox.processes import inherited_environment

log = logging.getLogger(__name__)

_OURS = {"labelSelector": "app.kubernetes.io/part-of=berth"}
_HOOKS = ("berth-proxy-uninstall", "berth-candidate-uninstall")
_CANNOT_START = 128


class OwnPods:
    def __init__(self, client: Client, tasks: asyncio.TaskGroup, kubeconfig: Path) -> None:
        self._client = client
        self._tasks = tasks
        self._home = kubeconfig.parent
        self._credentials: Json = json.loads(kubeconfig.read_text())
        self._hooks: dict[str, asyncio.Task[None]] = {}

    async def watch(self) -> None:
        client, pods, services = self._client, resource_path("pods"), resource_path("services")
        await start_watch(
            self._tasks,
            Watch(client, pods, decode_pod, self._pod_changed, self._pod_removed, selectors=_OURS),
        )
        await start_watch(
            self._tasks,
            Watch(client, services, decode_object, self._balance, lambda *_: None, selectors=_OURS),
        )

    def _pod_changed(self, pod: Pod) -> None:
        meta, status = pod.metadata, pod.status
        scheduled = find_condition(status.conditions, "PodScheduled")
        if status.finished or meta.deletion_timestamp:
            self._pod_removed(meta.uid, pod)
        elif meta.labels.get("app.kubernetes.io/name") in _HOOKS:
            if meta.uid not in self._hooks:
                self._hooks[meta.uid] = self._tasks.create_task(self._run_hook(pod))
        elif status.phase == "Pending" and scheduled.get("status") == "False":
            running = pod_states.running(pod, timestamp(time.time()))
            self._tasks.create_task(self._report("pods", meta, running))

    def _pod_removed(self, uid: str, last: Pod | None) -> None:
        if hook := self._hooks.pop(uid, None):
            hook.cancel()

    def _balance(self, service: Object) -> None:
        if service.spec.get("type") == "LoadBalancer" and not service.status.get("loadBalancer"):
            status = {"loadBalancer": {"ingress": [{"ip": service.spec["clusterIP"]}]}}
            self._tasks.create_task(self._report("services", service.metadata, status))

    async def _run_hook(self, pod: Pod) -> None:
        meta = pod.metadata
        try:
            whole = await self._client.call(Request("GET", _path("pods", meta)))
            code = await self._run(Container(self._client, whole, self._home / meta.name))
        except UserError as error:
            log.warning("%s cannot start: %s", meta.name, error)
            code = _CANNOT_START
        await self._report("pods", meta, pod_states.ended(pod, code, timestamp(time.time())))

    async def _run(self, container: Container) -> int:
        """Its output goes to this process's log."""
        launch = await container.prepare(self._credentials, {})
        environment = inherited_environment() | launch.environment
        process = await asyncio.create_subprocess_exec(*launch.command, env=environment)
        try:
            return abs(await process.wait())
        finally:
            if process.returncode is None:
                process.kill()

    async def _report(self, plural: str, meta: Meta, status: Json) -> None:
        body = {"metadata": {"uid": meta.uid}, "status": status}
        reply = await self._client.send(patch(_path(plural, meta, "status"), body))
        if not reply.ok and reply.code != 404:
            log.warning("%s: %s", meta.name, reply.message)


def _path(plural: str, meta: Meta, subresource: str = "") -> str:
    return resource_path(plural, meta.namespace, meta.name, subresource)
