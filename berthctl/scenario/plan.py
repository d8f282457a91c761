"""Sorts a scenario's operations into steps, and writes out their replicas."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from berth.api.scenarios.spec import MAX_CLUSTERS, SOURCE_CLUSTER, Operation, ScenarioSpec
from berth.errors import UserError
from berth.kube.objects import Json

MAX_ACTIONS = 1_000_000
MAX_WAITED_DAYS = 7


@dataclass
class Step:
    major: int
    # Those that create, patch or delete, or change a link, in the order of the file.
    operations: list[Operation] = field(default_factory=list)
    waits: list[Operation] = field(default_factory=list)
    expectations: list[Operation] = field(default_factory=list)
    done: Operation | None = None


class Action(NamedTuple):
    """What an operation does to one object."""

    cluster: str
    # Empty where a patch or a delete leaves it out.
    api_version: str
    kind: str
    # Empty unless it was given.
    namespace: str
    name: str
    # Only to create. Replicas share all but their metadata, so do not change it in place.
    manifest: Json


def label_of(operation_id: str) -> str:
    unnamed = operation_id.startswith("operations[")
    return operation_id if unnamed else f"operation {operation_id[:80]!r}"


def mistake(operation: Operation, cause: str) -> UserError:
    return mistake_in(operation.id, cause)


def mistake_in(operation_id: str, cause: str) -> UserError:
    return UserError(f"{label_of(operation_id)}: {cause}")


def plan(spec: ScenarioSpec) -> list[Step]:
    steps = {major: Step(major) for major in sorted({o.step for o in spec.operations})}
    for operation in spec.operations:
        step = steps[operation.step]
        if operation.done_operation:
            step.done = operation
        elif operation.wait_operation:
            step.waits.append(operation)
        elif operation.expect_operation:
            step.expectations.append(operation)
        else:
            step.operations.append(operation)
    return list(steps.values())


def clusters_of(spec: ScenarioSpec) -> list[str]:
    """All but the source, as they first appear."""
    names = (name for operation in spec.operations for name in clusters_for(operation))
    return [name for name in dict.fromkeys(names) if name != SOURCE_CLUSTER]


def clusters_for(operation: Operation) -> list[str]:
    return _numbered(operation.cluster, operation.cluster_replicas)


def size_of(operation: Operation) -> int:
    replicas = 1 if operation.replicas is None else operation.replicas
    return replicas * (operation.cluster_replicas or 1)


def actions(operation: Operation) -> Iterator[Action]:
    """None for an operation that is not about objects."""
    if not (subject := _subject(operation)):
        return
    manifest, names = subject.manifest, _numbered(subject.name, operation.replicas)
    for cluster in clusters_for(operation):
        for name in names:
            own = manifest and manifest | {"metadata": manifest["metadata"] | {"name": name}}
            yield Action(cluster, subject.api_version, subject.kind, subject.namespace, name, own)


def summary(operation: Operation) -> str:
    if subject := _subject(operation):
        return f"{subject.kind} {as_range(subject.name, operation.replicas)}"
    if link := operation.link_operation:
        return link.state + (f", delay {link.delay:g}s" if link.delay else "")
    return f"{operation.wait_operation.duration:g}s" if operation.wait_operation else ""


def as_range(name: str, count: int | None) -> str:
    return name if count is None else f"{name}-1" + (f"..{count}" if count != 1 else "")


def check_plan(spec: ScenarioSpec) -> None:
    """For what no single operation shows."""
    ids = Counter(operation.id for operation in spec.operations)
    end = min((o.step for o in spec.operations if o.done_operation), default=None)
    size, waited, clusters = 0, 0.0, set()
    for operation in spec.operations:
        size += size_of(operation)
        waited += operation.wait_operation.duration if operation.wait_operation else 0
        if ids[operation.id] > 1:
            raise mistake(operation, "id: another operation has it too")
        if end is not None and operation.step > end:
            raise mistake(operation, f"step: comes after the doneOperation of step {end}")
        if size > MAX_ACTIONS:
            raise mistake(operation, f"replicas: more than the limit of {MAX_ACTIONS:,} in all")
        if waited > MAX_WAITED_DAYS * 86400:
            limit = f"more than the limit of {MAX_WAITED_DAYS} days in all"
            raise mistake(operation, f"waitOperation.duration: {limit}")
        clusters.update(clusters_for(operation))
        if len(clusters) - (SOURCE_CLUSTER in clusters) > MAX_CLUSTERS:
            raise mistake(operation, f"cluster: more than the limit of {MAX_CLUSTERS:,} targets")


def _subject(operation: Operation) -> Action | None:
    if create := operation.create_operation:
        manifest, meta = create.object, create.object["metadata"]
        name = meta.get("name") or f"{meta['generateName']}{zlib.crc32(operation.id.encode()):08x}"
        namespace = meta.get("namespace") or ""
        return Action("", manifest["apiVersion"], manifest["kind"], namespace, name, manifest)
    if change := operation.patch_operation or operation.delete_operation:
        kind, meta = change.type_meta, change.object_meta
        return Action("", kind.api_version, kind.kind, meta.namespace, meta.name, {})
    return None


def _numbered(name: str, count: int | None) -> list[str]:
    return [name] if count is None else [f"{name}-{number}" for number in range(1, count + 1)]
