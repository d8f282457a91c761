"""Carries out a scenario's creates, patches and deletes, and its changes to links."""

from collections.abc import Callable, Iterable

import jsonpatch
import jsonpointer

from berth.api import names
from berth.api.scenarios.spec import SOURCE_CLUSTER, Operation, PatchOperation, ScenarioSpec
from berth.kube.calls import STRATEGIC_PATCH
from berth.kube.heartbeat import healthy_conditions
from berth.kube.objects import Json
from berthctl.sandbox.nodes import kubelet_labels
from berthctl.scenario import plan
from berthctl.scenario.plan import Action
from berthctl.simulation import manifests, pods
from berthctl.simulation.clock import EPOCH
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.kinds import KINDS, SOURCES, TARGETS, WORKLOADS
from berthctl.simulation.patches import merged
from berthctl.simulation.schema import FieldError
from berthctl.simulation.store import Store, Stored
from berthctl.simulation.vetting import MAX_PODS, check_size
from berthctl.simulation.workloads import Workloads
from berthctl.simulation.world import World

_READY = healthy_conditions(EPOCH, "SimulatedKubelet")[:1]
_BAD_PATCH = (
    jsonpatch.JsonPatchException,
    jsonpointer.JsonPointerException,
    TypeError,
    RecursionError,
)
_CHANGEABLE = {"containers", "initContainers", "tolerations", "schedulingGates"}


class Operator:
    def __init__(self, world: World, spec: ScenarioSpec, note: Callable[[str], None]) -> None:
        self._world = world
        self._note = note
        self._workloads = Workloads(world.source, self._create_for_workload)
        self._pods_left = MAX_PODS
        self._introduced = {SOURCE_CLUSTER}
        # The clusters whose Target and whose Source the scenario makes itself.
        self._own_targets: dict[str, bool] = {}
        self._own_sources: set[str] = set()
        for operation in spec.operations:
            kind = operation.create_operation and operation.create_operation.object["kind"]
            for action in plan.actions(operation) if kind in TARGETS + SOURCES else ():
                if kind in SOURCES:
                    self._own_sources.add(action.cluster)
                else:
                    self._own_targets[action.name] = bool(action.manifest["spec"].get("self"))
        if not self._own_targets and not plan.clusters_of(spec):
            self._create_own("ClusterTarget", SOURCE_CLUSTER, SOURCE_CLUSTER, {"self": True})

    def introduce(self, clusters: Iterable[str]) -> None:
        """Links each to the source, but for the parts that the scenario makes itself."""
        for name in clusters:
            if name not in self._introduced and not self._own_targets.get(name):
                self._introduced.add(name)
                self._world.cluster(name)
                if name not in self._own_sources:
                    self._create_own("ClusterSource", name, SOURCE_CLUSTER, {"namespaces": ["*"]})
                if name not in self._own_targets:
                    self._create_own("ClusterTarget", SOURCE_CLUSTER, name, manifests.UNUSED_LINK)

    def carry_out(self, operation: Operation, on_action: Callable[[], object]) -> None:
        """Raises UserError."""
        try:
            if link := operation.link_operation:
                self._change_links(plan.clusters_for(operation), link.state, link.delay or 0)
            for action in plan.actions(operation):
                if operation.create_operation:
                    self._create(operation.id, action)
                elif operation.patch_operation:
                    self._patch(operation.id, action, operation.patch_operation)
                else:
                    self._delete(action)
                self._cluster(action.cluster).api.deliver_news()
                on_action()
        except FieldError as error:
            raise plan.mistake(operation, str(error)) from None

    def _change_links(self, clusters: list[str], state: str, delay: float) -> None:
        self._world.tend_links()
        for name in clusters:
            if not (weather := self._world.weather.get(name)):
                raise FieldError("cluster", f"{name} is the source itself, and has no link")
            weather.state, weather.delay = state, delay
        self._world.tend_links()

    def _cluster(self, name: str) -> Cluster:
        return self._world.source if self._own_targets.get(name) else self._world.cluster(name)

    def _create_own(self, kind: str, cluster: str, name: str, spec: Json) -> None:
        manifest = {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}}
        self._world.cluster(cluster).api.create(manifest | {"spec": spec})

    def _create(self, operation: str, action: Action) -> None:
        cluster, manifest = self._cluster(action.cluster), action.manifest
        if action.kind == "Pod":
            return self._create_pod(operation, cluster, manifest)
        if action.kind == "Node":
            meta = {"labels": kubelet_labels(action.name) | manifest["metadata"].get("labels", {})}
            status = manifest["status"] | {"conditions": _READY}
            manifest = manifest | {"metadata": manifest["metadata"] | meta, "status": status}
        elif action.kind in TARGETS:
            self.introduce([action.name])
        elif action.kind == "Namespace" and action.name in cluster.api.store("Namespace").objects:
            change = {"metadata": manifest["metadata"]}
            cluster.api.store("Namespace").patch("user", action.name, change)
            return self._changed(operation, cluster, action)
        if not cluster.api.create(manifest).ok:
            cause = f"{action.cluster} has a {action.kind} {action.name} already"
            raise FieldError("createOperation.object.metadata.name", cause)
        self._changed(operation, cluster, action)

    def _create_pod(self, operation: str, cluster: Cluster, pod: Json) -> None:
        world, meta = self._world, pod["metadata"]
        self._count_pod()
        if cluster is not world.source:
            if not pod["spec"].get("nodeName"):
                self._note_own_scheduler(operation, cluster)
            pods.create_pod(cluster, pod)
            return
        if any(owner["kind"] == "ReplicaSet" for owner in meta.get("ownerReferences", ())):
            pod = self._workloads.stand_in_for_owner(operation, pod, pods.unplaced(pod))
        if meta.get("annotations", {}).get(names.PLACED_ON):
            return pods.create_placed_pod(world, pod)
        self._create_source_pod(operation, pod)

    def _create_for_workload(self, operation: str, pod: Json) -> None:
        try:
            self._count_pod()
            self._create_source_pod(operation, pod)
        except FieldError as error:
            raise plan.mistake_in(operation, str(error)) from None

    def _create_source_pod(self, operation: str, pod: Json) -> None:
        world = self._world
        spec = pods.create_pod(world.source, pods.elected(world, pod)).view.spec
        if spec.scheduler_name not in world.proxy.schedulers and not spec.node_name:
            message = f"it is for the scheduler {spec.scheduler_name}, which is not simulated"
            self._note(
                f"{plan.label_of(operation)}: its pods stay pending, as {message}. For Berth, set "
                f"spec.schedulerName to {world.proxy.schedulers[0]}"
            )
            why = {"type": "PodScheduled", "status": "False", "message": message}
            store = world.source.api.store("Pod", pod["metadata"]["namespace"])
            store.patch(
                "user", pod["metadata"]["name"], {"status": {"conditions": [why]}}, "status"
            )

    def _count_pod(self) -> None:
        self._pods_left -= 1
        if self._pods_left < 0:
            raise FieldError("replicas", f"more than the limit of {MAX_PODS:,} pods in a run")

    def _note_own_scheduler(self, operation: str, cluster: Cluster) -> None:
        self._note(
            f"{plan.label_of(operation)}: its pods need the own scheduler of {cluster.name}, which "
            "is not simulated, so they take no room. For load there, make Pods with spec.nodeName"
        )

    def _patch(self, operation: str, action: Action, change: PatchOperation) -> None:
        store, old = self._find(action, "patchOperation")
        field = "patchOperation.patch"
        try:
            if isinstance(change.patch, dict):
                new = merged(old.json, change.patch, change.content_type == STRATEGIC_PATCH)
            else:
                new = jsonpatch.apply_patch(old.json, change.patch)
        except _BAD_PATCH as error:
            raise FieldError(field, str(error)[:200]) from None
        if not isinstance(new, dict) or not isinstance(new.get("metadata"), dict):
            raise FieldError(field, "must leave an object with metadata")
        checked = manifests.completed(new, field)
        if fixed := _fixed_field(old.json, checked):
            raise FieldError(f"{field}.{fixed}", "cannot be changed")
        check_size(checked, field)
        unchanged = old.json["metadata"].keys() - {"labels", "annotations", "finalizers"}
        checked["metadata"] |= {key: old.json["metadata"][key] for key in sorted(unchanged)}
        if action.kind in ("Pod", "PlacementPolicy") and "status" in old.json:
            checked["status"] = old.json["status"]
        store.update("user", action.name, checked)
        self._changed(operation, self._cluster(action.cluster), action)

    def _delete(self, action: Action) -> None:
        store, stored = self._find(action, "deleteOperation")
        if names.VIRTUAL_NODE in stored.view.metadata.labels and action.kind == "Node":
            raise FieldError("deleteOperation.objectMeta.name", "delete its ClusterTarget instead")
        store.delete("user", action.name)
        if action.kind in WORKLOADS:
            self._workloads.remove(stored.view.metadata.uid)

    def _changed(self, operation: str, cluster: Cluster, action: Action) -> None:
        if action.kind == "Namespace" and cluster is self._world.source:
            self._world.declared_namespaces[action.name] = self._find(action, "")[1].json
        elif action.kind in WORKLOADS:
            if cluster is not self._world.source:
                return self._note_own_scheduler(operation, cluster)
            self._workloads.put(operation, self._find(action, "")[1].json)

    def _find(self, action: Action, verb: str) -> tuple[Store, Stored]:
        namespace = (action.namespace or "default") if KINDS[action.kind].namespaced else ""
        store = self._cluster(action.cluster).api.store(action.kind, namespace)
        if not (stored := store.objects.get(action.name)):
            name = f"{namespace}/{action.name}".lstrip("/")
            raise FieldError(
                f"{verb}.objectMeta.name", f"{action.cluster} has no {action.kind} {name}"
            )
        return store, stored


def _fixed_field(old: Json, new: Json) -> str:
    """One that the patch changes, and may not."""
    if old["kind"] != new["kind"]:
        return "kind"
    for key in ("name", "namespace"):
        if old["metadata"].get(key) != new["metadata"].get(key):
            return f"metadata.{key}"
    before, after = old.get("spec", {}), new.get("spec", {})
    changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    if old["kind"] == "Pod":
        changed -= _CHANGEABLE
        if "schedulingGates" in before:
            changed -= {"nodeSelector", "affinity"}
        return f"spec.{min(changed)}" if changed else ""
    if old["kind"] == "Node" and old["status"].get("conditions") != new["status"].get("conditions"):
        return "status.conditions"
    return "spec.self" if old["kind"] in TARGETS and "self" in changed else ""
