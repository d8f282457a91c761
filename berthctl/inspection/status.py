"""`berthctl status`."""

from collections import Counter, defaultdict

import msgspec

from berth.api import names
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Json, Object
from berth.observability.logs import printable
from berthctl.cluster import Cluster
from berthctl.inspection import reading
from berthctl.inspection.text import fields, paragraphs, table
from berthctl.link.installation import home_of

_LISTED_WAITING = 5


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


async def read_status(cluster: Cluster, namespace: str) -> Status:
    await reading.check_namespace_exists(cluster, reading.checked_namespace(namespace))
    status = Status(cluster.context, {}, [], [], [], [])
    for chart in await reading.served_charts(cluster):
        wide, narrow = reading.PEER_KINDS[chart]
        peers = [(narrow.name, each) for each in await reading.read_all(cluster, narrow, namespace)]
        status.leaders[chart] = None
        try:
            peers[:0] = [(wide.name, each) for each in await reading.read_all(cluster, wide, "")]
            if not (home := await home_of(cluster, chart)) and not peers:
                # Helm leaves the CRDs behind.
                del status.leaders[chart]
                continue
            status.leaders[chart] = home and await reading.leader_of(cluster, chart, home)
        except ApiError as error:
            if error.reply.code != 403:
                raise
            status.warnings.append(f"not all is shown: {error.reply.message}")
        if stale := status.leaders[chart] == "":
            status.warnings.append(f"no {chart} leads, so this may be stale; run berthctl doctor")
        add = _add_targets if chart == names.PROXY_SCHEDULER else _add_sources
        await add(status, cluster, namespace, peers, stale)
    if not status.leaders:
        raise UserError(f"context {cluster.context}: Berth is not installed")
    return status


async def _add_targets(
    status: Status, cluster: Cluster, namespace: str, peers: list[tuple[str, Object]], stale: bool
) -> None:
    phases: dict[str, Counter[str]] = defaultdict(Counter)
    async for pod in reading.source_pods(cluster, namespace):
        if key := reading.target_of(pod):
            phases[key][pod.view.status.phase] += 1
        elif not pod.finished:
            status.waiting_pods.append(reading.key_of(pod.metadata))
    for kind, target in peers:
        key, room = reading.key_of(target.metadata), target.status
        pods = dict(phases.pop(key, {}))
        capacity = room.get("nodes"), room.get("free", {}), room.get("allocatable", {})
        status.targets.append(TargetRow(kind, key, *_health(target, stale), pods, *capacity))
    for key, left in phases.items():
        kind, why = "Target" if "/" in key else "ClusterTarget", "deleted, or hidden from you"
        status.targets.append(
            TargetRow(kind, key, "Unknown", "NotFound", why, dict(left), None, {}, {})
        )


async def _add_sources(
    status: Status, cluster: Cluster, namespace: str, peers: list[tuple[str, Object]], stale: bool
) -> None:
    keys = {reading.key_of(source.metadata) for _, source in peers}
    phases: dict[str, Counter[str]] = defaultdict(Counter)
    async for pod in cluster.items(resource_path("pods", namespace), labelSelector=names.SOURCE):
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
        why = "deleted, or hidden from you"
        status.sources.append(
            SourceRow("ClusterSource", key, "Unknown", "NotFound", why, dict(left), [])
        )


def _health(peer: Object, stale: bool) -> tuple[str, str, str]:
    if not (ready := reading.ready_condition(peer)):
        return "Unknown", "NoStatus", "no status yet"
    if stale:
        return "Unknown", "NoLeader", f"last known: {ready['message']}"
    return ready["status"], ready["reason"], ready["message"]


def describe(status: Status) -> str:
    leaders = [
        (chart, "leader unknown" if who is None else f"led by {who}" if who else "no leader")
        for chart, who in status.leaders.items()
    ]
    parts = [fields([("Context", status.context), *leaders])]
    if names.PROXY_SCHEDULER in status.leaders:
        parts += [_targets(status.targets), _waiting(status.waiting_pods)]
    if names.CANDIDATE_SCHEDULER in status.leaders:
        parts.append(_sources(status.sources))
    return paragraphs(*parts, "\n".join(printable(f"Warning: {w}") for w in status.warnings))


def _targets(targets: list[TargetRow]) -> str:
    extended = sorted({name for t in targets for name in t.allocatable if "/" in name})[:3]
    resources = ["cpu", "memory", *extended]

    def room(target: TargetRow, name: str) -> str:
        total = target.allocatable.get(name)
        return f"{target.free.get(name, 0)}/{total}" if total else ""

    free = [f"FREE {name.upper()}" for name in resources]
    rows = [
        [t.name, t.ready, t.nodes, *(room(t, name) for name in resources), _pods(t), t.message]
        for t in targets
    ]
    header = ["TARGET", "READY", "NODES", *free, "PODS", "LINK"]
    return table(header, rows) if rows else "No targets. Add one with berthctl link."


def _sources(sources: list[SourceRow]) -> str:
    rows = [[s.name, s.ready, ",".join(s.namespaces), _pods(s), s.message] for s in sources]
    header = ["SOURCE", "READY", "NAMESPACES", "DELEGATES", "LINK"]
    return table(header, rows) if rows else "No sources. Add one with berthctl link."


def _pods(peer: Peer) -> str:
    return ", ".join(f"{count} {phase}" for phase, count in sorted(peer.pods.items())) or "0"


def _waiting(pods: list[str]) -> str:
    if not pods:
        return "No pod waits for a target."
    listed = ", ".join(pods[:_LISTED_WAITING]) + (", ..." if pods[_LISTED_WAITING:] else "")
    namespace, _, name = pods[0].partition("/")
    hint = f"berthctl explain -n {namespace} {name}"
    return fields([(f"Waiting ({len(pods)})", listed), ("To see why", hint)])
