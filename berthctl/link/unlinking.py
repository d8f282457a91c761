"""Removes a link by its marks, so that it works after an uninstall too."""

import asyncio
import time

from berth.api import names
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.objects import Json
from berthctl.access.cluster import Cluster
from berthctl.link.issuing import fingerprint
from berthctl.link.parts import Mark, Part, Say, parts_of
from berthctl.overlap import together
from proxy.core.targets.fleet import virtual_node_name

_TARGETS, _SOURCES = ("ClusterTarget", "Target"), ("ClusterSource", "Source")
# The Secrets go last, since a repeat finds the link by whatever is left.
_OTHERS = ("RoleBinding", "Role", "Secret")


async def dissolve(
    source: Cluster,
    target: Cluster | None,
    namespace: str,
    name: str,
    *,
    force: bool,
    seconds: float,
    say: Say,
) -> None:
    """Without `target`, only the source's half."""
    key, parts = await _find(source, target, namespace, name)
    if not parts:
        scope = f"for namespace {namespace}" if namespace else "for the whole cluster"
        say(f"context {source.context}: berthctl link has made no such link {scope}")
        return
    # The proxy keeps a deleted Target's link, and its virtual node, until its pods are gone.
    for part in parts:
        if part.kind in _TARGETS:
            await part.remove(say)
    deadline = time.monotonic() + seconds
    while not force and (obstacle := await _obstacle(source, key, parts)):
        problem, may_pass = obstacle
        if not may_pass or time.monotonic() > deadline:
            raise UserError(f"{key} takes no new pods, but {problem}, then unlink again")
        await asyncio.sleep(0.2)
    for part in parts:
        if part.kind not in _TARGETS:
            await part.remove(say)
    if not await _expects_calls(source, key):
        await _remove_authority(source, names.PROXY_LINK, say)
    if target and not [each for kind in _SOURCES for each in await parts_of(target, kind)]:
        await _remove_authority(target, names.CANDIDATE_LINK, say)


async def _find(
    source: Cluster, target: Cluster | None, namespace: str, name: str
) -> tuple[str, list[Part]]:
    source_uid, target_uid = await source.cluster_uid(), target and await target.cluster_uid()
    places = [(source, kind) for kind in _TARGETS]
    if target:
        places += [(target, kind) for kind in _SOURCES]
        places += [(target, kind) for kind in _OTHERS if target_uid != source_uid]
    places += [(source, kind) for kind in _OTHERS]
    links: dict[str, list[Part]] = {}
    ours = f"{names.LINKED_FROM}={source_uid}"
    for parts in await together(parts_of(*place, labelSelector=ours) for place in places):
        for part in parts:
            if (mark := Mark.of(part.found or {})) and target_uid in (None, mark.target_uid):
                scope, _, known_as = mark.key.rpartition("/")
                if scope == namespace and name in ("", known_as):
                    links.setdefault(mark.key, []).append(part)
    if len(links) > 1:
        raise UserError(f"there are the links {', '.join(links)}; choose one with --target-name")
    return next(iter(links.items()), ("", []))


async def _obstacle(source: Cluster, key: str, parts: list[Part]) -> tuple[str, bool] | None:
    """What still needs the link and what to do about it, and whether it may pass by itself."""
    node = virtual_node_name(key)
    if await source.find(resource_path("nodes", name=node)):
        selector = f"spec.nodeName={node}"
        pods = [pod async for pod in source.items(resource_path("pods"), fieldSelector=selector)]
        if staying := [pod for pod in pods if _stays(pod)]:
            drain = f"kubectl --context {source.context} drain {node} --ignore-daemonsets"
            return f"keeps its link for {_some(staying)}: delete them or run `{drain}`", False
        waits_for = _some(pods) if pods else f"the node {node}"
        return f"the proxy has not let go of {waits_for}: see that it runs, or add --force", True
    for part in parts:
        if part.kind in _SOURCES:
            path, selector = resource_path("pods"), f"{names.SOURCE}={part.name}"
            if pods := [pod async for pod in part.cluster.items(path, labelSelector=selector)]:
                return f"context {part.cluster.context} still has {_some(pods)}: delete them", True
    return None


def _stays(pod: Json) -> bool:
    meta = pod["metadata"]
    return names.CHOICE in meta.get("annotations", {}) and not meta.get("deletionTimestamp")


def _some(pods: list[Json]) -> str:
    first = "{namespace}/{name}".format_map(pods[0]["metadata"])
    return f"the pod {first}" + (f" and {len(pods) - 1} more" if len(pods) > 1 else "")


async def _expects_calls(source: Cluster, unlinked: str) -> bool:
    targets = [each for kind in _TARGETS for each in await parts_of(source, kind)]
    specs = [
        node["metadata"].get("annotations", {}).get(names.TARGET_SPEC, "")
        async for node in source.items(resource_path("nodes"), labelSelector=names.VIRTUAL_NODE)
        if node["metadata"]["name"] != virtual_node_name(unlinked)
    ]
    return any(each.spec.get("dialsIn") for each in targets) or any("dialsIn" in s for s in specs)


async def _remove_authority(cluster: Cluster, name: str, say: Say) -> None:
    """After the last link, and only a CA that link itself stored."""
    for secret in await parts_of(cluster, "Secret", fieldSelector=f"metadata.name={name}"):
        if secret.annotations.get(names.LINK_CA) == fingerprint(secret.files):
            await secret.remove(say)
