"""`berthctl status` as tables."""

from datetime import datetime

from berth.api import names
from berth.kube.quantity import number
from berth.observability.logs import printable
from berthctl.inspection.status import Peer, SourceRow, Status, TargetRow
from berthctl.inspection.text import fields, paragraphs, span, table

_LISTED_WAITING = 5


def describe(status: Status, now: float) -> str:
    leaders = [
        (chart, "leader unknown" if who is None else f"led by {who}" if who else "no leader")
        for chart, who in status.leaders.items()
    ]
    leaders += [
        (s.name, f"led by {s.leader}, for {', '.join(s.namespaces)}" if s.leader else "no leader")
        for s in status.shares
    ]
    parts = [fields([("Context", status.context), *leaders])]
    if names.PROXY_SCHEDULER in status.leaders:
        parts += [_targets(status.targets), _waiting(status.waiting_pods)]
    if names.CANDIDATE_SCHEDULER in status.leaders:
        parts.append(_sources(status.sources))
    warnings = [*filter(None, (_outage(each, now) for each in status.targets)), *status.warnings]
    return paragraphs(*parts, "\n".join(printable(f"Warning: {w}") for w in warnings))


def _outage(target: TargetRow, now: float) -> str:
    if not target.lost_since:
        return ""
    lost, failover = now - datetime.fromisoformat(target.lost_since).timestamp(), "is not planned"
    if target.failover_at:
        left = datetime.fromisoformat(target.failover_at).timestamp() - now
        failover = f"is due in {span(left)}" if left > 0 else f"was due {span(-left)} ago"
    return f"{target.name} has been lost for {span(lost)}; failover {failover}; run berthctl doctor"


def _room(target: TargetRow, resource: str) -> str:
    """Free and total, in one unit."""
    if not (total := target.allocatable.get(resource)):
        return ""
    size, unit = (2**30, "Gi") if resource == "memory" else (1, "")
    both = (number(text) / size for text in (target.free.get(resource, "0"), total))
    return "/".join(f"{each:.2f}".rstrip("0").rstrip(".") + unit for each in both)


def _targets(targets: list[TargetRow]) -> str:
    extended = sorted({name for t in targets for name in t.allocatable if "/" in name})[:3]
    resources = ["cpu", "memory", *extended]
    free = [f"FREE {name.upper()}" for name in resources]
    rows = []
    for t in targets:
        ready, room = t.ready + ",Cordoned" * t.cordoned, (_room(t, name) for name in resources)
        pods = _pods(t) + f" ({t.not_ready} not Ready)" * bool(t.not_ready)
        rows.append([t.name, ready, t.nodes, *room, pods, t.message])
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
