"""Checks and completes the objects of a scenario, and refuses what is not simulated."""

import re
from collections.abc import Iterator

import msgspec
from pydantic import BaseModel, ValidationError

from berth.api import kinds as own
from berth.api.constraints import bad_requirements, mistakes_in
from berth.api.policy import PolicySpec
from berth.errors import describe_invalid
from berth.kube.matching import equalities, requirements, satisfies_all
from berth.kube.objects import Json, LabelSelector, PodSpec, Taint
from berthctl.sandbox.kubelets import RUN_FOR, check_annotations
from berthctl.sandbox.nodes import DEFAULT_ROOM
from berthctl.simulation.kinds import KINDS, TARGETS, WORKLOADS, Kind
from berthctl.simulation.schema import FieldError, conformed

_OWN_SPECS: dict[str, type[BaseModel]] = {
    "ClusterTarget": own.TargetSpec,
    "Target": own.TargetSpec,
    "ClusterSource": own.ClusterSourceSpec,
    "Source": own.SourceSpec,
    "PlacementPolicy": PolicySpec,
}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_KEPT_META = ("name", "generateName", "labels", "annotations", "ownerReferences", "finalizers")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_NOT_SIMULATED = ("volumeClaimTemplates", "activeDeadlineSeconds", "podFailurePolicy")
UNUSED_LINK = {"endpoint": "simulated.invalid:1", "credentialsSecret": "simulated"}


def kind_of(name: str, api_version: str, field: str) -> Kind:
    if not (kind := KINDS.get(name)):
        cause = f"{name[:80]} is not simulated offline; these are: {', '.join(KINDS)}"
        raise FieldError(f"{field}.kind", cause)
    if api_version not in ("", kind.api_version):
        raise FieldError(f"{field}.apiVersion", f"must be {kind.api_version} for a {name}")
    return kind


def completed(manifest: Json, field: str) -> Json:
    """As an API server would store it, but for what depends on its name or its cluster."""
    kind = kind_of(str(manifest.get("kind")), str(manifest.get("apiVersion")), field)
    if kind.name in _OWN_SPECS:
        manifest = _own_kind(manifest, field)
    else:
        manifest = conformed(manifest, f"V1{kind.name}", field)
    meta = {key: value for key, value in manifest["metadata"].items() if key in _KEPT_META}
    if kind.namespaced:
        meta["namespace"] = manifest["metadata"].get("namespace") or "default"
    manifest["metadata"] = meta
    if kind.name == "Pod":
        _complete_pod(manifest, field)
    elif kind.name in WORKLOADS:
        _complete_workload(manifest, field)
    elif kind.name == "Node":
        _complete_node(manifest, field)
    elif kind.name == "ResourceSlice":
        manifest["spec"]["pool"].setdefault("generation", 0)
    elif kind.name.startswith("ResourceClaim"):
        claim = manifest["spec"].get("spec", manifest["spec"])
        for request in claim.get("devices", {}).get("requests", ()):
            exact = request.get("exactly", {})
            if exact.setdefault("allocationMode", "ExactCount") == "ExactCount":
                exact.setdefault("count", 1)
    return manifest


def oddities(manifest: Json, field: str) -> Iterator[str]:
    """What a real API server would refuse, and what does no harm here."""
    meta = manifest["metadata"]
    for key in ("name", "namespace"):
        if key in meta and not _NAME.fullmatch(meta[key]):
            yield f"{field}.metadata.{key}: {meta[key][:80]!r} is not a valid name"
    yield from bad_requirements(f"{field}.metadata.labels", equalities(meta.get("labels", {})))


def _own_kind(manifest: Json, field: str) -> Json:
    head = {key: value for key, value in manifest.items() if key not in ("spec", "status")}
    spec = manifest.get("spec") or {}
    if manifest["kind"] in TARGETS and isinstance(spec, dict) and not spec.get("self"):
        spec = ({"credentialsSecret": "simulated"} if spec.get("dialsIn") else UNUSED_LINK) | spec
    try:
        _OWN_SPECS[manifest["kind"]].model_validate(spec, extra="forbid")
    except ValidationError as error:
        raise FieldError(*describe_invalid(error, f"{field}.spec").split(": ", 1)) from None
    # Any kind's model would do for the rest.
    return conformed(head, "V1Namespace", field) | {"spec": spec}


def _complete_pod(pod: Json, field: str) -> None:
    spec = pod.get("spec", {})
    if not spec.get("containers"):
        raise FieldError(f"{field}.spec.containers", "is required")
    containers = spec["containers"] + spec.get("initContainers", [])
    if len({container["name"] for container in containers}) < len(containers):
        raise FieldError(f"{field}.spec.containers", "two have the same name")
    for container in containers:
        resources = container.get("resources", {})
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port.setdefault("hostPort", port["containerPort"])
    try:
        check_annotations(pod.get("metadata", {}).get("annotations", {}))
    except ValueError as error:
        raise FieldError(f"{field}.metadata", str(error)) from None
    if mistake := next(mistakes_in(msgspec.convert(spec, PodSpec)), None):
        raise FieldError(*f"{field}.spec.{mistake}".split(": ", 1))


def _complete_workload(workload: Json, field: str) -> None:
    spec, is_job = workload.get("spec", {}), workload["kind"] == "Job"
    if "template" not in spec:
        raise FieldError(f"{field}.spec.template", "is required")
    for key in ("replicas", "parallelism", "completions", "backoffLimit"):
        if spec.get(key, 0) < 0:
            raise FieldError(f"{field}.spec.{key}", "must not be negative")
    for key in filter(spec.get, _NOT_SIMULATED):
        raise FieldError(f"{field}.spec.{key}", "is not simulated offline")
    _complete_pod(spec["template"], f"{field}.spec.template")
    meta = spec["template"].setdefault("metadata", {})
    selector = requirements(msgspec.convert(spec.get("selector", {}), LabelSelector))
    if not is_job and not satisfies_all(selector, meta.get("labels", {})):
        raise FieldError(f"{field}.spec.selector", "does not match the template's labels")
    if not is_job and RUN_FOR in meta.get("annotations", {}):
        cause = f"{RUN_FOR} is for Pods and Jobs, since other pods never end"
        raise FieldError(f"{field}.spec.template.metadata.annotations", cause)


def _complete_node(node: Json, field: str) -> None:
    status = node.setdefault("status", {})
    status["allocatable"] = (
        DEFAULT_ROOM | status.get("capacity", {}) | status.get("allocatable", {})
    )
    for index, taint in enumerate(node.get("spec", {}).get("taints", ())):
        if msgspec.convert(taint, Taint).effect not in _EFFECTS:
            cause = f"must be one of {', '.join(_EFFECTS)}"
            raise FieldError(f"{field}.spec.taints[{index}].effect", cause)
