"""Installs Berth in a sandbox's clusters, from the charts, and links them."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from berth.api import names
from berth.api.crds import definition
from berth.api.scenarios.spec import SCENARIO
from berth.errors import UserError
from berth.kube.calls import patch, resource_path
from berth.kube.client import Client
from berthctl.access.cluster import open_cluster
from berthctl.link.linking import establish
from berthctl.link.wishes import Wish
from berthctl.objects import create_all
from berthctl.sandbox.control_plane import LOOPBACK, PYTHON, SOURCE, Cluster, free_port
from berthctl.sandbox.daemons import STANDBY, Daemon
from berthctl.sandbox.processes import Folder

NAMESPACE = "berth-system"
CHARTS = Path(__file__).parent.parent / "charts"
_HELM_SECONDS = 120


async def install_chart(
    folder: Folder, cluster: Cluster, proxy_values: Mapping[str, str], *, scenarios: bool
) -> None:
    # The sandbox's processes are the replicas. Pods for them would only take room.
    values = {"clusterName": cluster.name, "replicas": "0", "logFormat": "text"}
    values["scenarios.enabled"] = str(scenarios).lower()
    if cluster.name == SOURCE:
        chart = "berth-proxy"
        values |= proxy_values
        values["logsAndExec.approveCertificates"] = "true"
        # With no Service in between, the API server calls the first replica alone.
        values["webhook.url"] = f"https://{_replicas(folder, SOURCE, False)[0].address('webhook')}"
    else:
        chart = "berth-candidate"
    helm = await asyncio.create_subprocess_exec(
        folder.programs / "helm",
        *("install", chart, CHARTS.resolve() / chart, "--namespace", NAMESPACE),
        *("--create-namespace", "--disable-openapi-validation"),
        *(f"--set={key}={value}" for key, value in values.items()),
        env={"HOME": str(cluster.home), "KUBECONFIG": str(cluster.kubeconfig("admin"))},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(_HELM_SECONDS):
            _, errors = await helm.communicate()
    except TimeoutError:
        cause = f"no end after {_HELM_SECONDS:g}s"
        raise UserError(f"helm install {chart} in {cluster.name}: {cause}") from None
    finally:
        if helm.returncode is None:
            helm.kill()
            await helm.wait()
    if helm.returncode:
        raise UserError(f"helm install {chart} in {cluster.name}: {errors.decode().strip()}")


async def add_scenario_kind(client: Client) -> None:
    await create_all(client, [definition(SCENARIO)])


async def start_proxy(folder: Folder, client: Client, standby: bool) -> None:
    enable = {"metadata": {"labels": {names.ENABLED: "true"}}}
    await client.call(patch(resource_path("namespaces", name="default"), enable))
    await _start(_replicas(folder, SOURCE, standby), client)


async def start_candidate(
    folder: Folder, target: Cluster, client: Client, standby: bool, round_trip: str
) -> None:
    """Also links the source to it."""
    replicas = _replicas(folder, target.name, standby)
    await _start(replicas, client)
    endpoint = replicas[0].address("link")
    if standby or round_trip:
        port = free_port()
        backends = [replica.address("link").rpartition(":")[2] for replica in replicas]
        command = [*PYTHON, "berthctl.sandbox.service", str(port), *backends]
        delay = {"SANDBOX_ROUND_TRIP": round_trip} if round_trip else {}
        folder.launch(target.name.replace("target", "service"), command, delay, port)
        endpoint = f"{LOOPBACK}:{port}"
    async with (
        open_cluster(folder.kubeconfig, SOURCE) as sender,
        open_cluster(folder.kubeconfig, target.name) as taker,
    ):
        await establish(sender, taker, Wish(grants=("*",), endpoint=endpoint), lambda line: None)


def _replicas(folder: Folder, cluster: str, standby: bool) -> list[Daemon]:
    side = "proxy" if cluster == SOURCE else "candidate"
    first = side if cluster == SOURCE else cluster.replace("target", side)
    return [Daemon(folder, first + end, side, cluster) for end in ("", STANDBY)[: 1 + standby]]


async def _start(replicas: list[Daemon], client: Client) -> None:
    for replica in replicas:
        await replica.record(client, behind_services=False)
        replica.folder.start(replica.name)
