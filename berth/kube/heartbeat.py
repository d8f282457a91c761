"""What a node without a kubelet must write to stay Ready."""

from berth.clock import timestamp
from berth.kube.calls import APPLY_PATCH, LEASES, Request, resource_path
from berth.kube.objects import Json, Meta

HEARTBEAT_SECONDS = 10.0


def healthy_conditions(now: float, reason: str) -> list[Json]:
    states = {"Ready": "True"} | dict.fromkeys(
        ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"), "False"
    )
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), timestamp(now))
    return [{"type": kind, "status": s, "reason": reason} | times for kind, s in states.items()]


def renew_lease(node: Meta, now: float) -> Request:
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    lease = {
        "apiVersion": LEASES,
        "kind": "Lease",
        "metadata": {"name": node.name, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": node.name,
            "leaseDurationSeconds": 40,
            "renewTime": timestamp(now, "microseconds"),
        },
    }
    path = resource_path("leases", "kube-node-lease", node.name, group_version=LEASES)
    return Request("PATCH", path, lease, APPLY_PATCH, "fieldManager=berth&force=true")
