"""The Node that stands for a target in the source, kept Ready while the proxy lives."""

import json
import time
from typing import NamedTuple

from berth.api.names import PROXY_SCHEDULER, TARGET_SPEC, VIRTUAL_NODE
from berth.clock import timestamp
from berth.kube.calls import Request, delete, patch, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.heartbeat import healthy_conditions, renew_lease
from berth.kube.objects import Json, Node, decode_node, find_condition, with_condition
from proxy.core.targets.node_labels import READY_REASON, virtual_node

_RBAC = "rbac.authorization.k8s.io/v1"


class VirtualNodeError(Exception):
    pass


class KubeletEndpoint(NamedTuple):
    """Where the API server goes for logs and exec, and whether that works."""

    ip: str
    port: int
    condition: Json


async def keep_ready(client: Client, name: str, node: Node | None, spec: Json | None) -> None:
    """Makes the node if need be, and sends one heartbeat. `spec` is its Target's."""
    marks = {TARGET_SPEC: json.dumps(spec, sort_keys=True)} if spec else {}
    if node is None:
        new = virtual_node(name, time.time())
        new["metadata"] |= {"annotations": marks, "ownerReferences": await owners(client)}
        reply = await client.send(Request("POST", resource_path("nodes"), new))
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
        status = {"conditions": healthy_conditions(time.time(), READY_REASON)}
        await client.call(patch(resource_path("nodes", "", name, "status"), {"status": status}))
    if not marks.items() <= node.metadata.annotations.items():
        metadata = {"annotations": marks, "ownerReferences": await owners(client)}
        await client.call(patch(resource_path("nodes", name=name), {"metadata": metadata}))


async def advertise(client: Client, node: Node, endpoint: KubeletEndpoint) -> None:
    """The write names the node's version, so that an old leader cannot undo a new one's."""
    status, condition = node.status, endpoint.condition
    addresses = ({"type": "InternalIP", "address": endpoint.ip},) if endpoint.ip else ()
    daemons = {"kubeletEndpoint": {"Port": endpoint.port}}
    conditions = status.conditions or ()
    told = condition.items() <= find_condition(conditions, condition["type"]).items()
    if told and (status.addresses or (), status.daemon_endpoints) == (addresses, daemons):
        return
    change = {
        "metadata": {"resourceVersion": node.metadata.resource_version},
        "status": {
            "addresses": addresses,
            "daemonEndpoints": daemons,
            "conditions": with_condition(conditions, condition, timestamp(time.time())),
        },
    }
    request = patch(resource_path("nodes", "", node.metadata.name, "status"), change)
    await _write(client, request)


async def delete_node(client: Client, node: Node) -> None:
    meta = node.metadata
    await _write(client, delete(resource_path("nodes", name=meta.name), meta.uid))


async def _write(client: Client, request: Request) -> None:
    # If the node has gone or changed, the watch brings another turn.
    if not (reply := await client.send(request)).ok and reply.code not in (404, 409):
        raise ApiError(request, reply)


async def owners(client: Client) -> list[Json]:
    """The chart's ClusterRole. After an uninstall, Kubernetes clears what it owns."""
    path = resource_path("clusterroles", name=PROXY_SCHEDULER, group_version=_RBAC)
    try:
        role = (await client.call(Request("GET", path)))["metadata"]
    except ApiError as error:
        if error.reply.code in (403, 404):
            return []
        raise
    return [{"apiVersion": _RBAC, "kind": "ClusterRole", "name": role["name"], "uid": role["uid"]}]
