"""The Node that stands for a target in the source, kept Ready while the proxy lives."""

import time

from berth.api.names import VIRTUAL_NODE
from berth.kube.calls import Request, patch, resource_path
from berth.kube.client import Client
from berth.kube.heartbeat import healthy_conditions, renew_lease
from berth.kube.objects import Json, Node, decode_node

_REASON = "BerthProxyRunning"


class VirtualNodeError(Exception):
    pass


def manifest(name: str) -> Json:
    # No room at all: the source's scheduler neither places nor preempts here, and autoscalers of
    # add-ons count no cores. A Binding ignores both this and the taint.
    room = {"cpu": "0", "memory": "0", "pods": "0"}
    labels = {
        VIRTUAL_NODE: "true",
        "node-role.kubernetes.io/berth": "",
        "node.kubernetes.io/exclude-from-external-load-balancers": "true",
        "node.kubernetes.io/exclude-disruption": "true",
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": VIRTUAL_NODE, "effect": "NoSchedule"}]},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": healthy_conditions(time.time(), _REASON),
        },
    }


async def keep_ready(client: Client, name: str, node: Node | None) -> None:
    """Makes the node if need be, and sends one heartbeat."""
    if node is None:
        reply = await client.send(Request("POST", resource_path("nodes"), manifest(name)))
        if reply.code == 409:
            reply = await client.send(Request("GET", resource_path("nodes", name=name)))
        if not reply.ok:
            raise VirtualNodeError(f"its virtual node cannot be created: {reply.message}")
        node = decode_node(reply.body)
        if VIRTUAL_NODE not in node.metadata.labels:
            raise VirtualNodeError(f"a node named {name} exists, without the label {VIRTUAL_NODE}")
    await client.call(renew_lease(node.metadata, time.time()))
    # A fresh lease alone does not bring a node back.
    if not node.ready:
        status = {"conditions": healthy_conditions(time.time(), _REASON)}
        await client.call(patch(resource_path("nodes", "", name, "status"), {"status": status}))
