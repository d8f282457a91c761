"""Reads what `berthctl status` shows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from berth.api import names
from berth.clock import timestamp
from berth.errors import UserError
from berth.kube.client import ApiError
from berth.kube.objects import Json, Object, find_condition
from berthctl.access.cluster import Cluster
from berthctl.inspection import leftovers, reading
from berthctl.inspection.findings import Finding
from berthctl.inspection.shares import ShareRow, read_shares, unserved_message
from berthctl.link.installation import home_of
from proxy.core.targets.fleet import Fleet, virtual_node_name

_DELETED = {True: "deleted", False: "deleted, or hidden from you"}


class Peer(msgspec.Struct, rename="camel"):
    kind: str
    name: str
    # Unknown while no daemon leads, since nobody keeps it current then.
    ready: str
    reason: str
    message: str
    # By phase.
    pods: dict[str, int]


class TargetRow(Peer):
    nodes: int | None
    free: dict[str, str]
    allocatable: dict[str, str]
    # Of its Running pods.
    not_ready: int = 0
    cordoned: bool = False
    lost_since: str | None = None
    # None unless it is lost, and its failoverAfter is a duration.
    failover_at: str | None = None


class SourceRow(Peer):
    namespaces: list[str]


class Status(msgspec.Struct, rename="camel"):
    context: str
    # By daemon: the replica that leads, "" if none does, or None if the user may not know.
    leaders: dict[str, str | None]
    targets: list[TargetRow]
    sources: list[SourceRow]
    # NAMESPACE/NAME of the pods that no target has taken.
    waiting_pods: list[str]
    warnings: list[str]
    shares: list[ShareRow] = []


async def read_status(cluster: Cluster, namespace: str) -> Status:
    await reading.check_namespace_exists(cluster, reading.checked_namespace(namespace))
    status = Status(cluster.context, {}, [], [], [], [])
    for chart in await reading.served_charts(cluster):
        wide, narrow = reading.PEER_KINDS[chart]
        peers = [(narrow.name, each) for each in await reading.read_all(cluster, narrow, namespace)]
        status.leaders[chart] = None
        sees_all = False
        with _unless_forbidden(status):
            peers[:0] = [(wide.name, each) for each in await reading.read_all(cluster, wide, "")]
            sees_all = True
            if not (home := await home_of(cluster, chart)) and not peers:
                # Helm leaves the CRDs behind.
                del status.leaders[chart]
                continue
            status.leaders[chart] = home and await reading.leader_of(cluster, chart, home)
            if home and chart == names.PROXY_SCHEDULER:
                status.shares, unserved = await read_shares(cluster, home)
                if unserved:
                    status.warnings.append(f"{unserved_message(unserved)}; run berthctl doctor")
        if stale := status.leaders[chart] == "":
            status.warnings.append(f"no {chart} leads, so this may be stale; run berthctl doctor")
        add = _add_targets if chart == names.PROXY_SCHEDULER else _add_sources
        await add(status, cluster, namespace, peers, stale, sees_all)
    if not status.leaders:
        raise UserError(f"context {cluster.context}: Berth is not installed")
    return status


@contextmanager
def _unless_forbidden(status: Status) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.reply.code != 403:
            raise
        status.warnings.append(f"not all is shown: {error.reply.message}")


def _warning(finding: Finding) -> str:
    return f"{finding.subject}: {finding.message}: {finding.fix}"


async def _add_targets(
    status: Status,
    cluster: Cluster,
    namespace: str,
    peers: list[tuple[str, Object]],
    stale: bool,
    sees_all: bool,
) -> None:
    phases: dict[str, Counter[str]] = defaultdict(Counter)
    not_ready, cordoned = Counter[str](), []
    async for pod in reading.source_pods(cluster, namespace):
        if key := reading.target_of(pod):
            state = pod.view.status
            phases[key][state.phase] += 1
            ready = find_condition(state.conditions, "Ready").get("status") == "True"
            not_ready[key] += state.phase == "Running" and not ready
        elif not pod.finished:
            status.waiting_pods.append(reading.key_of(pod.metadata))
    with _unless_forbidden(status):
        cordoned = await reading.cordoned_nodes(cluster)
    for kind, target in peers:
        pods = dict(phases.pop(reading.key_of(target.metadata), {}))
        status.targets.append(target_row(kind, target, stale, pods))
    for key, left in phases.items():
        health = "Unknown", "NotFound", _DELETED[sees_all]
        kind = leftovers.target_kind(key)
        status.targets.append(TargetRow(kind, key, *health, dict(left), None, {}, {}))
        if sees_all:
            status.warnings.append(_warning(leftovers.deleted_target(key, left.total())))
    for row in status.targets:
        row.not_ready, row.cordoned = not_ready[row.name], virtual_node_name(row.name) in cordoned


def target_row(kind: str, target: Object, stale: bool, pods: dict[str, int]) -> TargetRow:
    key, room = reading.key_of(target.metadata), target.status
    capacity = room.get("nodes"), room.get("free", {}), room.get("allocatable", {})
    row = TargetRow(kind, key, *_health(target, stale), pods, *capacity)
    if not stale:
        due = Fleet().update(target).given_up_at
        row.lost_since = room.get("lostSince")
        row.failover_at = timestamp(due) if math.isfinite(due) else None
    return row


async def _add_sources(
    status: Status,
    cluster: Cluster,
    namespace: str,
    peers: list[tuple[str, Object]],
    stale: bool,
    sees_all: bool,
) -> None:
    keys = {reading.key_of(source.metadata) for _, source in peers}
    phases: dict[str, Counter[str]] = defaultdict(Counter)
    async for pod in reading.delegates(cluster, namespace):
        meta: Json = pod["metadata"]
        name = meta["labels"][names.SOURCE]
        own = f"{meta['namespace']}/{name}"
        phases[own if own in keys else name][pod["status"]["phase"]] += 1
    for kind, source in peers:
        key = reading.key_of(source.metadata)
        granted = source.spec.get("namespaces", [source.metadata.namespace])
        pods = dict(phases.pop(key, {}))
        status.sources.append(SourceRow(kind, key, *_health(source, stale), pods, granted))
    for key, left in phases.items():
        health = "Unknown", "NotFound", _DELETED[sees_all]
        status.sources.append(SourceRow("ClusterSource", key, *health, dict(left), []))
    if sees_all:
        owners = (name for name, left in phases.items() for _ in range(left.total()))
        status.warnings += map(_warning, leftovers.judge_delegates(owners, keys, namespace))


def _health(peer: Object, stale: bool) -> tuple[str, str, str]:
    if not (ready := reading.ready_condition(peer)):
        return "Unknown", "NoStatus", "no status yet"
    if stale:
        return "Unknown", "NoLeader", f"last known: {ready['message']}"
    return ready["status"], ready["reason"], ready["message"]
