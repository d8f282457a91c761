"""Finds a chart's installation in a cluster, and the address at which others reach it."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from berth.api.names import DNS_LABEL, VIRTUAL_NODE
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.objects import Json, find_condition
from berth.link.credentials import SecretName
from berthctl.access.cluster import Cluster

RBAC = "rbac.authorization.k8s.io/v1"


@dataclass(frozen=True)
class Installation:
    cluster: Cluster
    # Also the name of its Deployment, Service, Lease and service account.
    chart: str
    namespace: str
    cluster_name: str
    cluster_uid: str
    # The Secret that the chart's `tlsSecret` mounts, if any.
    mounted: str

    @property
    def own_secret(self) -> SecretName:
        return SecretName(self.namespace, self.mounted or f"{self.chart}-link")


async def home_of(cluster: Cluster, chart: str) -> str:
    """The chart's namespace, or nothing if it is not installed."""
    # Anyone may name a Deployment so, but only an admin makes this binding.
    binding = await cluster.find(
        resource_path("clusterrolebindings", "", chart, group_version=RBAC)
    )
    return str(((binding or {}).get("subjects") or [{}])[0].get("namespace", ""))


async def find_installation(cluster: Cluster, chart: str) -> Installation:
    namespace = await home_of(cluster, chart)
    path = resource_path("deployments", namespace, chart, group_version="apps/v1")
    if not namespace or not (deployment := await cluster.find(path)):
        raise UserError(f"context {cluster.context}: the chart {chart} is not installed")
    pod = deployment["spec"]["template"]["spec"]
    variables = {
        each["name"]: each.get("value", "") for each in pod["containers"][0].get("env", ())
    }
    if not re.fullmatch(DNS_LABEL, name := variables.get("CLUSTER_NAME", "")):
        raise UserError(f"context {cluster.context}: the chart {chart} has no valid clusterName")
    volumes = {volume["name"]: volume.get("secret", {}) for volume in pod.get("volumes", ())}
    mounted = volumes.get("tls", {}).get("secretName", "")
    return Installation(cluster, chart, namespace, name, await cluster.cluster_uid(), mounted)


async def find_endpoint(installed: Installation, seconds: float) -> tuple[str, str]:
    """HOST:PORT, and the type of the Service. Waits for a load balancer's address."""
    cluster, deadline = installed.cluster, time.monotonic() + seconds
    title = f"context {cluster.context}: Service {installed.namespace}/{installed.chart}"
    path = resource_path("services", installed.namespace, installed.chart)
    while service := await cluster.find(path):
        kind, nodes = service["spec"]["type"], []
        if kind == "NodePort":
            real = cluster.items(resource_path("nodes"), labelSelector=f"!{VIRTUAL_NODE}")
            nodes = [node async for node in real]
        if found := endpoint_of(service, nodes):
            return found, kind
        if kind != "LoadBalancer" or time.monotonic() > deadline:
            raise UserError(f"{title}, a {kind}, has no address for its port link; give --endpoint")
        await asyncio.sleep(0.5)
    raise UserError(f"{title} does not exist; give --endpoint")


async def where_it_listens(installed: Installation) -> str:
    """For a link that does not open. Empty if the Service has no address, or is hidden."""
    try:
        endpoint, kind = await find_endpoint(installed, 0)
    except UserError:
        return ""
    service = f"the {kind} Service {installed.namespace}/{installed.chart}"
    return f"{service} in context {installed.cluster.context} is at {endpoint}"


def endpoint_of(service: Json, nodes: Sequence[Json]) -> str:
    spec = service["spec"]
    port: Json = next((p for p in spec.get("ports", ()) if p.get("name") == "link"), {})
    hosts, number = spec.get("externalIPs"), port.get("port")
    if not hosts and spec["type"] == "LoadBalancer":
        ingress = service.get("status", {}).get("loadBalancer", {}).get("ingress", ())
        hosts = [each.get("hostname") or each.get("ip") for each in ingress]
    elif not hosts and spec["type"] == "NodePort":
        hosts, number = _node_addresses(nodes), port.get("nodePort")
    elif not hosts:
        hosts = [spec.get("clusterIP")]
    host = next((host for host in hosts if host and host != "None"), "")
    if not host or not number:
        return ""
    return f"[{host}]:{number}" if ":" in host else f"{host}:{number}"


def _node_addresses(nodes: Sequence[Json]) -> list[str]:
    statuses = [node.get("status", {}) for node in nodes]
    return [
        address["address"]
        for kind in ("ExternalIP", "InternalIP")
        for status in statuses
        if find_condition(status.get("conditions", ()), "Ready").get("status") == "True"
        for address in status.get("addresses", ())
        if address["type"] == kind
    ]
