"""The status of a Target or ClusterTarget."""

import math
from collections.abc import Mapping

from berth.api.names import MAX_NAME
from berth.clock import timestamp
from berth.kube.objects import Json, with_condition
from berth.kube.quantity import format_amount
from proxy.core.targets.fleet import Target, virtual_node_name


def status_of(target: Target, logs_and_exec: Json, old: Json, now: str) -> Json:
    reason = "Connected"
    if target.spec_problem:
        reason = "InvalidSpec"
    elif not target.link:
        reason = "NoLink"
    elif target.self_problem:
        reason = "NotSelf"
    elif target.node_problem:
        reason = "NoVirtualNode"
    ready = {
        "type": "Ready",
        "status": "False" if target.problem else "True",
        "reason": reason,
        "message": target.problem or "connected",
    }
    conditions = with_condition(tuple(old.get("conditions", ())), ready, now)
    status: Json = {
        "conditions": list(with_condition(conditions, logs_and_exec, now)),
        "virtualNode": virtual_node_name(target.key),
    }
    if target.lost_since:
        status["lostSince"] = timestamp(math.ceil(target.lost_since))
    if target.link and target.capacity is not None:
        status |= {
            "clusterName": target.link.welcome.cluster_name[:MAX_NAME],
            "nodes": target.capacity.nodes,
            "allocatable": _quantities(target.capacity.allocatable),
            "free": _quantities(target.capacity.free),
        }
    return status


def _quantities(totals: Mapping[str, float]) -> dict[str, str]:
    return {name: format_amount(name, n) for name, n in totals.items() if math.isfinite(n)}
