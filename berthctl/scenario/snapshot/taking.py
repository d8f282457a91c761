"""Reads a source and its targets, and writes the operations that would make them again."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from berth.api import names
from berth.api.scenarios.spec import MAX_OPERATIONS, SOURCE_CLUSTER
from berth.kube.calls import resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Json
from berth.observability.logs import printable
from berthctl.access.cluster import Cluster
from berthctl.inspection.reading import cordoned_nodes, is_berths
from berthctl.overlap import together
from berthctl.scenario.contexts import Contexts, NoContextError, targets_of
from berthctl.scenario.snapshot.fields import SHAPES, scrubbed
from berthctl.simulation.kinds import KINDS, SOURCES, TARGETS, Kind
from berthctl.simulation.manifests import completed
from berthctl.simulation.schema import FieldError
from proxy.core.pods import tolerations
from proxy.core.pods.source import SourcePod

_SOURCES_OWN = (*TARGETS, "PlacementPolicy")
# What a target's admission may have added to.
_SIZE = ("containers", "initContainers", "overhead", "resources")


@dataclass
class _Reading:
    """The source comes first, so that its pods are known when their delegates turn up."""

    source_uid: str
    warn: Callable[[str], None]
    objects: dict[str, list[Json]] = field(default_factory=dict)
    # Berth's, by UID.
    pods: dict[str, Json] = field(default_factory=dict)
    # The UIDs of the delegates that such a pod stands for.
    delegates: set[str] = field(default_factory=set)

    async def read(self, name: str, cluster: Cluster) -> None:
        kept = self.objects[name] = []
        # The names of those that are kept, by kind.
        known: dict[str, set[str]] = defaultdict(set)
        # Pods before claims, which may belong to them.
        for kind in sorted(SHAPES, key=lambda kind: kind == "ResourceClaim"):
            if kind in _SOURCES_OWN and name != SOURCE_CLUSTER:
                continue
            async for found in self._list(name, cluster, KINDS[kind]):
                manifest = scrubbed(KINDS[kind].api_version, kind, found)
                if not self._simulates(name, manifest):
                    continue
                if kind == "Pod":
                    _forget_deleted_class(manifest["spec"], known["PriorityClass"])
                    wanted = self._pod(name, found, manifest, known["Node"])
                else:
                    wanted = self._other(name, found, manifest)
                if wanted:
                    kept.append(manifest)
                    known[kind].add(manifest["metadata"]["name"])

    async def _list(self, name: str, cluster: Cluster, kind: Kind) -> AsyncIterator[Json]:
        try:
            async for found in cluster.items(
                resource_path(kind.plural, group_version=kind.api_version)
            ):
                yield found
        except ApiError as error:
            if error.reply.code == 403 and kind.name not in ("Node", "Pod"):
                self.warn(f"{name}: you may not list {kind.plural}, so they are left out")
            elif error.reply.code != 404:
                raise

    def _simulates(self, name: str, manifest: Json) -> bool:
        try:
            completed(manifest, "")
        except FieldError as error:
            what = f"{manifest['kind']} {manifest['metadata']['name']}"
            self.warn(printable(f"{name}: {what} is left out, for its {error}"))
            return False
        return True

    def _other(self, name: str, found: Json, manifest: Json) -> bool:
        meta, labels = manifest["metadata"], manifest["metadata"].get("labels", {})
        match manifest["kind"]:
            case "Node":
                return names.VIRTUAL_NODE not in labels
            case "PriorityClass":
                return not meta["name"].startswith("system-")
            case "Service":
                return name != SOURCE_CLUSTER and bool(manifest["spec"].get("selector"))
            case "ResourceClaim":
                owners = found["metadata"].get("ownerReferences", ())
                return not any(owner["uid"] in self.delegates for owner in owners)
            case kind if kind in SOURCES:
                meta["name"] = SOURCE_CLUSTER
                return bool(labels.get(names.LINKED_FROM) == self.source_uid)
        return True

    def _pod(self, name: str, found: Json, manifest: Json, nodes: set[str]) -> bool:
        meta, spec = found["metadata"], manifest["spec"]
        if found.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            return False
        raw = msgspec.json.encode(found) if name == SOURCE_CLUSTER else b""
        pod = msgspec.structs.replace(SourcePod.parse(raw), raw=raw) if raw else None
        at_home = spec.get("nodeName") in nodes
        if pod and is_berths(pod) and (pod.placed_in or not at_home):
            if at_home:
                _mark_placed(manifest, pod.placed_in, spec["nodeName"])
            spec.pop("nodeName", None)
            spec["tolerations"] = tolerations.original(pod)
            if not pod.deleting:
                self.pods[meta["uid"]] = manifest
            return not pod.deleting
        if not at_home:
            return False
        original = self.pods.get(meta.get("labels", {}).get(names.SOURCE_UID, ""))
        if not original:
            # To the simulated candidate, another source's delegate is a pod like any other.
            for part in ("labels", "annotations"):
                marks = manifest["metadata"].get(part, {})
                for key in [key for key in marks if key.startswith(f"{names.GROUP}/")]:
                    del marks[key]
            manifest["status"] = {"phase": "Running"}
            return True
        _mark_placed(original, name, spec["nodeName"])
        original["spec"] |= {key: spec[key] for key in _SIZE if key in spec}
        self.delegates.add(meta["uid"])
        return False


def _forget_deleted_class(spec: Json, classes: set[str]) -> None:
    """The pod keeps its priority, but could not be created again."""
    if (
        (name := spec.get("priorityClassName"))
        and name not in classes
        and not name.startswith("system-")
    ):
        del spec["priorityClassName"]


def _mark_placed(pod: Json, target: str, node: str) -> None:
    pod["metadata"].setdefault("annotations", {})[names.PLACED_ON] = f"{target}/{node}"


async def take_snapshot(source: Cluster, contexts: Contexts, warn: Callable[[str], None]) -> Json:
    targets = await targets_of(source)
    others = sorted({t["metadata"]["name"] for t in targets if not t["spec"].get("self")})
    if SOURCE_CLUSTER in others:
        others.remove(SOURCE_CLUSTER)
        warn(f"in a scenario, a target named {SOURCE_CLUSTER} stands for the source itself")
    reading = _Reading(await source.cluster_uid(), warn)
    await reading.read(SOURCE_CLUSTER, source)

    def leave_out(error: NoContextError) -> None:
        warn(f"{error}. Without it, it has no nodes, and its pods wait")

    async with contexts.open(source, others, leave_out) as clusters:
        del clusters[SOURCE_CLUSTER]
        await together(reading.read(name, cluster) for name, cluster in clusters.items())
    operations = [*_operations(reading.objects), *map(_cordon, await cordoned_nodes(source))]
    if len(operations) > MAX_OPERATIONS:
        warn(f"it has {len(operations):,} objects, and a scenario may have {MAX_OPERATIONS:,}")
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Scenario",
        "metadata": {"name": "snapshot"},
        "spec": {"operations": operations},
    }


def _operations(objects: Mapping[str, list[Json]]) -> Iterator[Json]:
    """The targets first, as the source's pods start out on their nodes."""
    for name, manifests in reversed(list(objects.items())):
        where = {} if name == SOURCE_CLUSTER else {"cluster": name}
        for manifest in manifests:
            yield {"step": 1} | where | {"createOperation": {"object": manifest}}


def _cordon(virtual_node: str) -> Json:
    subject = {"typeMeta": {"kind": "Node"}, "objectMeta": {"name": virtual_node}}
    return {"step": 1, "patchOperation": subject | {"patch": {"spec": {"unschedulable": True}}}}
