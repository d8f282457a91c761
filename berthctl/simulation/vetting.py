"""Finds a scenario's mistakes before it runs, and completes its objects."""

from collections import Counter
from collections.abc import Callable

import msgspec

from berth.api.scenarios.spec import (
    MAX_CLUSTERS,
    SOURCE_CLUSTER,
    CreateOperation,
    Operation,
    ScenarioSpec,
)
from berth.kube.objects import Json
from berthctl.scenario import plan
from berthctl.simulation import manifests
from berthctl.simulation.kinds import TARGETS, WORKLOADS
from berthctl.simulation.schema import FieldError

MAX_PODS = 250_000
MAX_NODES = 250_000
MAX_BYTES = 2**29
# Its pods are made one by one.
MAX_STATEFUL_SET = 2000
_FIELD = "createOperation.object"
_LIMITS = {"pods": MAX_PODS, "nodes": MAX_NODES, "targets": MAX_CLUSTERS, "bytes": MAX_BYTES}


def vetted(spec: ScenarioSpec, note: Callable[[str], None]) -> ScenarioSpec:
    """Raises UserError."""
    operations = []
    totals: Counter[str] = Counter()
    for operation in spec.operations:
        try:
            operations.append(_vetted(operation, totals, note))
        except FieldError as error:
            raise plan.mistake(operation, str(error)) from None
        except RecursionError:
            raise plan.mistake(operation, f"{_FIELD}: nested too deeply") from None
    return spec.model_copy(update={"operations": tuple(operations)})


def check_size(manifest: Json, field: str) -> int:
    """How many pods it asks for."""
    if manifest["kind"] not in WORKLOADS:
        return int(manifest["kind"] == "Pod")
    spec = manifest["spec"]
    key = next(filter(spec.__contains__, ("replicas", "completions", "parallelism")), "")
    if manifest["kind"] == "StatefulSet" and spec.get(key, 1) > MAX_STATEFUL_SET:
        raise FieldError(f"{field}.spec.{key}", f"more than the limit of {MAX_STATEFUL_SET:,}")
    if spec.get(key, 1) > MAX_PODS:
        raise FieldError(
            f"{field}.spec.{key}", f"more than the limit of {MAX_PODS:,} pods in a run"
        )
    return int(spec.get(key, 1))


def _vetted(operation: Operation, totals: Counter[str], note: Callable[[str], None]) -> Operation:
    if change := operation.patch_operation or operation.delete_operation:
        field = f"{operation.verb}Operation.typeMeta"
        kind = manifests.kind_of(change.type_meta.kind, change.type_meta.api_version, field)
        if operation.delete_operation and kind.name == "Namespace":
            raise FieldError(f"{field}.kind", "deleting a Namespace is not simulated offline")
    if not operation.create_operation:
        return operation
    manifest = manifests.completed(operation.create_operation.object, _FIELD)
    name, size = manifest["kind"], plan.size_of(operation)
    if name in (*TARGETS, "PlacementPolicy") and operation.cluster != SOURCE_CLUSTER:
        raise FieldError("cluster", f"a {name} belongs in the source")
    if name in TARGETS and manifest["metadata"].get("name") == SOURCE_CLUSTER:
        manifest["spec"] = manifest["spec"] | {"self": True}
    pods = check_size(manifest, _FIELD)
    totals["pods"] += size * pods
    totals["bytes"] += size * max(1, pods) * len(msgspec.json.encode(manifest))
    totals["nodes"] += size * (name == "Node")
    totals["targets"] += size * (name in TARGETS)
    for what, limit in _LIMITS.items():
        if totals[what] > limit:
            raise FieldError("replicas", f"more than the limit of {limit:,} {what} in a run")
    if oddity := next(manifests.oddities(manifest, _FIELD), None):
        note(f"{plan.label_of(operation.id)}: {oddity}, and a real cluster would refuse it")
    return operation.model_copy(update={"create_operation": CreateOperation(object=manifest)})
