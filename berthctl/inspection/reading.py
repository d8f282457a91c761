"""Reads Berth's objects, its pods and its daemons' leases."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from datetime import datetime

import msgspec

from berth.api import crds, kinds, names
from berth.errors import UserError
from berth.kube.calls import LEASES, resource_path
from berth.kube.client import ApiError
from berth.kube.lease import LEASE_SECONDS
from berth.kube.objects import Json, Meta, Object, find_condition
from berthctl.access.cluster import Cluster
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import key_of_node

# By chart: its cluster-wide kind, and its namespaced one.
PEER_KINDS = {
    names.PROXY_SCHEDULER: (kinds.CLUSTER_TARGET, kinds.TARGET),
    names.CANDIDATE_SCHEDULER: (kinds.CLUSTER_SOURCE, kinds.SOURCE),
}
# A leader renews its lease in less.
_RENEWAL_SECONDS = 3.0


def checked_namespace(namespace: str) -> str:
    if namespace and not re.fullmatch(names.DNS_LABEL, namespace):
        raise UserError(f"--namespace: {namespace[:80]!r} is not a namespace's name")
    return namespace


async def served_charts(cluster: Cluster) -> list[str]:
    """Those whose CRDs are there."""
    served = {resource["kind"] for resource in await cluster.resources_of(names.API_VERSION)}
    found = {kind.chart for kind in crds.KINDS if kind.name in served}
    return [chart for chart in PEER_KINDS if chart in found]


async def check_namespace_exists(cluster: Cluster, namespace: str) -> None:
    try:
        if namespace and not await cluster.find(resource_path("namespaces", name=namespace)):
            raise UserError(f"context {cluster.context}: no namespace named {namespace}")
    except ApiError as error:
        if error.reply.code != 403:
            raise


async def read_all(cluster: Cluster, kind: kinds.Kind, namespace: str) -> list[Object]:
    path = kind.path(namespace if kind.namespaced else "")
    return [msgspec.convert(item, Object) async for item in cluster.items(path)]


def key_of(meta: Meta) -> str:
    return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


def ready_condition(resource: Object) -> Json:
    return find_condition(resource.status.get("conditions", ()), "Ready")


async def source_pods(cluster: Cluster, namespace: str) -> AsyncIterator[SourcePod]:
    others = f"spec.schedulerName!={names.DEFAULT_SCHEDULER}"
    async for item in cluster.items(resource_path("pods", namespace), fieldSelector=others):
        if is_berths(pod := SourcePod.parse(msgspec.json.encode(item))):
            yield pod


def delegates(cluster: Cluster, namespace: str) -> AsyncIterator[Json]:
    return cluster.items(resource_path("pods", namespace), labelSelector=names.SOURCE)


async def cordoned_nodes(cluster: Cluster) -> list[str]:
    nodes = cluster.items(resource_path("nodes"), labelSelector=names.VIRTUAL_NODE)
    return [node["metadata"]["name"] async for node in nodes if node["spec"].get("unschedulable")]


def is_berths(pod: SourcePod) -> bool:
    """A profile may have any name, so the proxy's marks count too."""
    marked = pod.choice is not None or names.DECISION in pod.metadata.annotations
    scheduler = pod.view.spec.scheduler_name
    return scheduler == names.PROXY_SCHEDULER or (marked and scheduler != names.DEFAULT_SCHEDULER)


def target_of(pod: SourcePod) -> str:
    """The key of the target that has the pod, or is about to."""
    if pod.choice and pod.choice.target:
        return pod.choice.target
    return key_of_node(pod.view.spec.node_name) or pod.placed_in


async def leader_of(cluster: Cluster, chart: str, home: str) -> str:
    """The replica that leads, if any does."""

    async def read() -> Json:
        lease = await cluster.find(resource_path("leases", home, chart, group_version=LEASES))
        return dict((lease or {}).get("spec", {}))

    lease = await read()
    if not lease.get("holderIdentity") or "renewTime" not in lease:
        return ""
    if abs(time.time() - datetime.fromisoformat(lease["renewTime"]).timestamp()) > LEASE_SECONDS:
        # It may be this machine's clock that is off.
        await asyncio.sleep(_RENEWAL_SECONDS)
        before, lease = lease, await read()
        if lease.get("renewTime") == before["renewTime"]:
            return ""
    holder = str(lease.get("holderIdentity", ""))
    return holder.rpartition("_")[0] or holder
