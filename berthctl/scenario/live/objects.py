"""Creates, patches and deletes in one cluster, and refuses what the scenario did not make."""

from dataclasses import replace
from typing import NamedTuple

from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_fixed

from berth.api.names import ENABLED, SCENARIO
from berth.api.scenarios.spec import SOURCE_CLUSTER, PatchOperation
from berth.api.scenarios.turns import Made
from berth.errors import UserError
from berth.kube.calls import Request, delete, resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Json
from berthctl.access.cluster import Cluster
from berthctl.sandbox.nodes import DEFAULT_ROOM, kubelet_labels, ready_status
from berthctl.scenario.live.claim import Claim
from berthctl.scenario.live.cleanup import delete_request
from berthctl.scenario.live.marks import is_marked, marked, pod_of
from berthctl.scenario.plan import Action

_STRICT = "fieldValidation=Strict"
# What these make besides pods.
_OFFSPRING = {
    "CronJob": ("batch/v1", "Job"),
    "Deployment": ("apps/v1", "ReplicaSet"),
    "StatefulSet": ("v1", "PersistentVolumeClaim"),
}


class Resource(NamedTuple):
    version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        namespace = namespace if self.namespaced else ""
        return resource_path(self.plural, namespace, name, subresource, group_version=self.version)


class Objects:
    def __init__(self, name: str, cluster: Cluster, claim: Claim) -> None:
        self.cluster = cluster
        # The kinds of which the scenario may have objects here.
        self.kinds: dict[str, Resource] = {}
        # The path and the UID of each object that was deleted, and may still be there.
        self.leaving: list[tuple[str, str]] = []
        self._name = name
        self._claim = claim
        self._namespaces: set[str] = set()

    async def create(self, manifest: Json) -> None:
        kind = manifest["kind"]
        resource = await self.admit(manifest["apiVersion"], kind)
        if kind in _OFFSPRING:
            await self.admit(*_OFFSPRING[kind])
        if pod_of(manifest):
            await self.admit("v1", "Pod")
        namespace = manifest["metadata"].get("namespace") or "default"
        if resource.namespaced:
            await self.ensure_namespace(namespace)
        body = marked(_as_kubelet_would(manifest) if kind == "Node" else manifest, self._claim.uid)
        request = Request("POST", resource.path(namespace), body, query=_STRICT)
        # A new namespace gets its account a moment later.
        await _retrying('serviceaccount "default" not found')(self.cluster.call, request)

    async def patch(self, action: Action, change: PatchOperation) -> None:
        await _retrying("the object has been modified")(self._patch, action, change)

    async def delete(self, action: Action) -> None:
        path, found = await self._own(action)
        await self.cluster.call(delete_request(path, found, "Foreground"))
        self.leaving.append((path, found["metadata"]["uid"]))
        if action.kind == "Node":
            await self._collect_pods(action.name)

    async def ensure_namespace(self, name: str) -> None:
        if name not in self._namespaces:
            if not await self.cluster.find(resource_path("namespaces", name=name)):
                labels = {ENABLED: "true"} if self._name == SOURCE_CLUSTER else {}
                metadata = {"name": name, "labels": labels}
                await self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
            self._namespaces.add(name)

    async def admit(self, version: str, kind: str) -> Resource:
        """The kind is on record for the clean-up before any object of it exists."""
        if (known := self.kinds.get(kind)) and known.version == version:
            return known
        entries = await self.cluster.resources_of(version)
        entry = next((e for e in entries if e["kind"] == kind and "/" not in e["name"]), None)
        if not entry:
            raise UserError(f"the cluster serves no {kind[:80]} of {version[:80]}")
        resource = self.kinds[kind] = Resource(version, entry["name"], entry["namespaced"])
        await self.expect_in(resource.path())
        return resource

    async def expect_in(self, collection: str) -> None:
        made = self._claim.made.get(self._name)
        made = made or Made(await self.cluster.cluster_uid(), self.cluster.context, ())
        if collection not in made.collections:
            paths = (*made.collections, collection)
            await self._claim.note(self._name, Made(made.cluster_uid, made.context, paths))

    async def _collect_pods(self, node: str) -> None:
        """As Kubernetes would, a minute after their node has gone."""
        ours = {
            "labelSelector": f"{SCENARIO}={self._claim.uid}",
            "fieldSelector": f"spec.nodeName={node}",
        }
        for pod in await self.cluster.items_if_served(resource_path("pods"), **ours):
            meta = pod["metadata"]
            path = resource_path("pods", meta["namespace"], meta["name"])
            await self.cluster.send(delete(path, meta["uid"], 0))
            self.leaving.append((path, meta["uid"]))

    async def _patch(self, action: Action, change: PatchOperation) -> None:
        """By a dry run and an update of the version that was checked, so that the marks stay."""
        path, found = await self._own(action)
        parts = [path, f"{path}/status"] if _touches_status(change.patch) else [path]
        trial = Request("PATCH", path, change.patch, change.content_type, f"{_STRICT}&dryRun=All")
        outcomes = [await self.cluster.call(replace(trial, path=part)) for part in parts]
        for part, outcome in zip(parts, outcomes, strict=True):
            wanted = marked(outcome, self._claim.uid)
            wanted["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"]
            found = await self.cluster.call(Request("PUT", part, wanted))

    async def _own(self, action: Action) -> tuple[str, Json]:
        resource = self.kinds.get(action.kind)
        path = resource.path(action.namespace or "default", action.name) if resource else ""
        found = await self.cluster.find(path) if path else None
        if path and not found:
            raise UserError(f"no {action.kind} named {action.name}")
        if not found or not is_marked(found, self._claim.uid):
            raise UserError(not_ours(action))
        return path, found


def not_ours(action: Action) -> str:
    return f"the scenario did not make {action.kind} {action.name}, so it may not change it"


def _touches_status(change: Json | list[Json]) -> bool:
    if isinstance(change, dict):
        return "status" in change
    return any(isinstance(c, dict) and str(c.get("path")).startswith("/status") for c in change)


def _as_kubelet_would(node: Json) -> Json:
    meta, status = node["metadata"], node.get("status") or {}
    try:
        labels = kubelet_labels(meta["name"]) | (meta.get("labels") or {})
        room = DEFAULT_ROOM | (status.get("capacity") or {}) | (status.get("allocatable") or {})
    except (TypeError, AttributeError):
        # The API server will name the field.
        return node
    status = ready_status(room) | status | {"allocatable": room}
    return node | {"metadata": meta | {"labels": labels}, "status": status}


def _retrying(passing_fault: str) -> AsyncRetrying:
    return AsyncRetrying(
        retry=retry_if_exception(lambda e: isinstance(e, ApiError) and passing_fault in str(e)),
        wait=wait_fixed(0.1),
        stop=stop_after_delay(15),
        reraise=True,
    )
