"""The proxies among which a source's namespaces are divided."""

import msgspec

from berth.api import names
from berth.api.shares import WHOLE, Share
from berth.kube.calls import LEASES, resource_path
from berth.kube.objects import Meta
from berthctl.access.cluster import Cluster
from berthctl.inspection import installation_checks, reading
from berthctl.inspection.findings import Finding
from berthctl.overlap import together
from proxy.core.shares import claim_of


class ShareRow(msgspec.Struct):
    # Of its Lease and its Deployment.
    name: str
    # Empty if no replica leads.
    leader: str
    namespaces: list[str]


async def read_shares(cluster: Cluster, home: str) -> tuple[list[ShareRow], list[str]]:
    """Also the namespaces that no leader serves, though the main proxy has left them to one."""

    async def claim(name: str) -> Share:
        lease = await cluster.find(resource_path("leases", home, name, group_version=LEASES))
        return (lease and claim_of(msgspec.convert(lease["metadata"], Meta))) or WHOLE

    if not (unserved := (await claim(names.PROXY_SCHEDULER)).namespaces):
        return [], []
    deployments = resource_path("deployments", home, group_version="apps/v1")
    leases = resource_path("leases", home, group_version=LEASES)
    installed = {
        each["metadata"]["name"]
        async for each in cluster.items(deployments, labelSelector=names.SHARE)
    }
    leased = {each["metadata"]["name"] async for each in cluster.items(leases)}

    async def row(name: str) -> ShareRow:
        leader = await reading.leader_of(cluster, name, home)
        return ShareRow(name, leader, sorted((await claim(name)).namespaces) if leader else [])

    shares = sorted(name for name in installed | leased if name.startswith(names.SHARE_PREFIX))
    # A share that was removed leaves its Lease. Each silent Lease takes seconds to judge.
    rows = [r for r in await together(map(row, shares)) if r.leader or r.name in installed]
    return rows, sorted(unserved.difference(*(r.namespaces for r in rows)))


def unserved_message(namespaces: list[str]) -> str:
    return f"no proxy serves the namespaces {', '.join(namespaces)}"


async def check_shares(cluster: Cluster, home: str) -> list[Finding]:
    rows, unserved = await read_shares(cluster, home)
    findings = [
        Finding("ok", row.name, f"led by {row.leader}, for {', '.join(row.namespaces)}")
        if row.leader
        else await installation_checks.explain_no_leader(cluster, row.name, home)
        for row in rows
    ]
    if unserved:
        fix = "start the share that has them, or take them out of the chart's shares"
        findings.append(Finding("broken", "shares", unserved_message(unserved), fix))
    return findings
