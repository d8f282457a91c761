"""Installs Berth in a sandbox's clusters, under the charts' RBAC, and links them."""

import asyncio
from pathlib import Path

from berth.api import names
from berth.errors import UserError
from berth.kube.calls import Request, patch, resource_path
from berth.kube.client import Client
from berth.kube.objects import Json
from berth.link.transport import TLS_FILES
from berth.pki import Authority
from berth.settings.config import CONFIG_VERSION
from berthctl.objects import create_all
from berthctl.sandbox.control_plane import LOOPBACK, PYTHON, SOURCE, Cluster, free_port
from berthctl.sandbox.processes import Folder

NAMESPACE = "berth-system"
CHARTS = Path(__file__).parent.parent / "charts"
_SECOND = "-b"
_HELM_SECONDS = 120
_TOKEN_SECONDS = 365 * 86400


async def install_chart(programs: Path, cluster: Cluster, client: Client, chart: str) -> None:
    """Also gives the cluster a token of the chart's service account, under the chart's name."""
    webhook = f"--set=webhook.url=https://{LOOPBACK}:{cluster.webhook_port}"
    helm = await asyncio.create_subprocess_exec(
        programs / "helm",
        *("install", chart, CHARTS.resolve() / chart, "--namespace", NAMESPACE),
        *("--create-namespace", "--disable-openapi-validation"),
        *([webhook] if cluster.name == SOURCE else []),
        env={"HOME": str(cluster.home), "KUBECONFIG": str(cluster.kubeconfig("admin"))},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, errors = await asyncio.wait_for(helm.communicate(), _HELM_SECONDS)
    finally:
        if helm.returncode is None:
            helm.kill()
            await helm.wait()
    if helm.returncode:
        raise UserError(f"helm install {chart} in {cluster.name}: {errors.decode().strip()}")
    path = resource_path("serviceaccounts", NAMESPACE, chart, "token")
    issued = await client.call(
        Request("POST", path, {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
    )
    cluster.tokens[chart] = issued["status"]["token"]


async def start_proxy(folder: Folder, source: Cluster, client: Client, standby: bool) -> None:
    enable = {"metadata": {"labels": {names.ENABLED: "true"}}}
    await client.call(patch(resource_path("namespaces", name="default"), enable))
    for name in _replicas("proxy", standby):
        # With no Service in between, the API server calls the first replica alone.
        port = source.webhook_port if name == "proxy" else free_port()
        _start_daemon(folder, name, "proxy", source, [f"--webhook-listen={LOOPBACK}:{port}"], port)


async def start_candidate(
    folder: Folder, target: Cluster, client: Client, standby: bool
) -> list[Json]:
    """Returns the objects that link the source to this target."""
    authority = Authority.create(f"{target.name} link")
    tls = authority.issue(target.name, hosts=[LOOPBACK]).write(target.home / "link")
    await create_all(client, [_resource("ClusterSource", SOURCE, {"namespaces": ["*"]})])
    ports = {n: free_port() for n in _replicas(target.name.replace("target", "candidate"), standby)}
    for name, port in ports.items():
        flags = [f"--listen={LOOPBACK}:{port}", f"--tls-dir={tls}"]
        _start_daemon(folder, name, "candidate", target, flags, port)
    if standby:
        port = free_port()
        command = [*PYTHON, "berthctl.sandbox.service", *map(str, (port, *ports.values()))]
        folder.launch(target.name.replace("target", "service"), command, port=port)
    credentials = authority.issue(SOURCE, client=True)
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": target.name, "namespace": NAMESPACE},
        "type": "kubernetes.io/tls",
        "stringData": {key: pem.decode() for key, pem in zip(TLS_FILES, credentials, strict=True)},
    }
    spec = {"endpoint": f"{LOOPBACK}:{port}", "credentialsSecret": target.name}
    return [secret, _resource("ClusterTarget", target.name, spec)]


def _replicas(name: str, standby: bool) -> list[str]:
    return [name, name + _SECOND] if standby else [name]


def _resource(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _start_daemon(
    folder: Folder, name: str, side: str, cluster: Cluster, flags: list[str], port: int = 0
) -> None:
    config = folder.path / f"{name.removesuffix(_SECOND)}.yaml"
    if not config.exists():
        config.write_text(f"apiVersion: {CONFIG_VERSION}\nkind: KubeSchedulerConfiguration\n")
    flags = [f"--config={config}", f"--kubeconfig={cluster.kubeconfig(f'berth-{side}')}", *flags]
    environment = {"CLUSTER_NAME": cluster.name, "POD_NAMESPACE": NAMESPACE, "POD_NAME": name}
    folder.launch(name, [*PYTHON, side, *flags], environment, port)
