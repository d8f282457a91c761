"""Gives a sandbox's cluster the daemon of the other side too."""

import asyncio

from berth.kube.client import connect
from berthctl.sandbox.daemons import Daemon
from tests.support.helm import helm


def add_daemon(box, cluster, side, behind_services=False):
    daemon = Daemon(box.folder, f"{side}-back", side, cluster.name)
    values = [f"--set=clusterName={cluster.name}", "--set=replicas=0"]
    if side == "proxy":
        values.append(f"--set=webhook.url=https://{daemon.address('webhook')}")
    chart = f"berth-{side}"
    helm("install", chart, chart, *values, cluster=cluster.name, kubeconfig=box.folder.kubeconfig)

    async def record():
        async with connect("test", box.folder.kubeconfig, cluster.name) as client:
            await daemon.record(client, behind_services=behind_services)

    asyncio.run(record())
    box.folder.start(daemon.name)
    return daemon
