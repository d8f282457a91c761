"""Brings a sandbox up, or one of its processes back."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from berth.api import kinds
from berth.kube.calls import Request, resource_path
from berth.kube.client import Client, connect
from berth.kube.objects import Json, find_condition
from berthctl.objects import create_all, until
from berthctl.overlap import together
from berthctl.sandbox import install
from berthctl.sandbox.control_plane import (
    LOOPBACK,
    SOURCE,
    Cluster,
    kubelet_client_binding,
    write_kubeconfig,
)
from berthctl.sandbox.daemons import Daemon
from berthctl.sandbox.nodes import node_manifest
from berthctl.sandbox.processes import Folder
from berthctl.sandbox.programs import KUBERNETES_VERSION, ensure_programs

Progress = Callable[[str], None]

# What each of Berth's own processes logs once it is at work.
_READY_LINES = {
    "proxy": rb"scheduling for|standing by",
    "candidate": rb"serving sources|standing by",
    "kubelet": rb"simulating",
}
_API_PATIENCE = 3.0


@dataclass(frozen=True)
class Plan:
    # The Nodes, and any other objects, of each cluster. The first is the source.
    nodes: Mapping[str, Sequence[Json]]
    run_pods: bool = True
    # The benchmark leaves these out.
    berth: bool = True
    controllers: bool = True
    # A second replica of each daemon, and a stand-in for each candidate's Service.
    standbys: bool = False
    # By cluster, where it is not the default.
    versions: Mapping[str, str] = field(default_factory=dict)
    # The text of every candidate's --config, if it is not the chart's.
    candidate_config: bytes = b""
    # A duration that is added between the proxy and each candidate.
    round_trip: str = ""
    # More values for the proxy's chart, as for `helm --set`.
    proxy_values: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def uniform(
        cls, targets: int, nodes: int, run_pods: bool = True, standbys: bool = False
    ) -> "Plan":
        names = [f"target-{number}" for number in range(1, targets + 1)]
        filled = {t: [node_manifest(f"node-{n}") for n in range(1, nodes + 1)] for t in names}
        return cls({SOURCE: [], **filled}, run_pods, standbys=standbys)


async def up(folder: Folder, plan: Plan, progress: Progress) -> dict[str, Cluster]:
    """Returns once pods can be placed. If it fails or is cancelled, nothing is left running."""
    folder.prepare()
    for number in range(1, len(plan.nodes)) if plan.candidate_config else ():
        (folder.path / f"candidate-{number}.yaml").write_bytes(plan.candidate_config)
    try:
        programs = await ensure_programs(progress)
        folder.programs.mkdir()
        for client in ("kubectl", "helm"):
            (folder.programs / client).symlink_to(programs / client)
        clusters = {}
        for name in plan.nodes:
            release = f"kubernetes-{plan.versions.get(name, KUBERNETES_VERSION)}"
            clusters[name] = Cluster(name, folder, await ensure_programs(progress, release))
        write_kubeconfig(folder.kubeconfig, clusters.values(), "admin")
        async with admin_clients(folder, list(clusters)) as clients:
            await _BringUp(folder, plan, clusters, clients).run(progress)
    except BaseException:
        folder.down()
        raise
    return clusters


def shell_exports(folder: Folder) -> str:
    """Points a shell at the sandbox, and at the kubectl and helm that match it."""
    kubeconfig, programs = (shlex.quote(str(p)) for p in (folder.kubeconfig, folder.programs))
    return f'export KUBECONFIG={kubeconfig} PATH={programs}:"$PATH"'


@asynccontextmanager
async def temporary(
    plan: Plan, progress: Progress
) -> AsyncIterator[tuple[Folder, dict[str, Cluster]]]:
    with TemporaryDirectory(prefix="berth-") as path:
        folder = Folder(Path(path))
        clusters = await up(folder, plan, progress)
        try:
            yield folder, clusters
        finally:
            folder.down()


@asynccontextmanager
async def admin_clients(folder: Folder, names: Sequence[str]) -> AsyncIterator[dict[str, Client]]:
    async with AsyncExitStack() as stack:
        yield {
            name: await stack.enter_async_context(connect("berthctl", folder.kubeconfig, name))
            for name in names
        }


async def start_again(
    folder: Folder, name: str, environment: Mapping[str, str] | None = None
) -> None:
    """Returns once the process is at work."""
    if name not in folder.names() or not folder.process(name):
        await _read_deployment(folder, name)
    log = folder.log(name)
    logged = log.stat().st_size if log.exists() else 0
    folder.start(name, environment)
    try:
        await _until_at_work(folder, name, logged)
        if name.startswith("apiserver-"):
            async with connect("berthctl", folder.kubeconfig, name.partition("-")[2]) as client:
                await _while_alive(folder, [name], name, lambda: _answers(client, "/readyz"))
    except BaseException:
        folder.kill(name)
        raise


async def _read_deployment(folder: Folder, name: str) -> None:
    """As with a kubelet, a daemon that has run before starts again without its API server."""
    if not (daemon := Daemon.named(folder, name)):
        return
    async with connect("berthctl", folder.kubeconfig, daemon.cluster) as client:
        answers = False
        with suppress(TimeoutError):
            async with asyncio.timeout(_API_PATIENCE):
                answers = await _answers(client, "/readyz")
        if answers or name not in folder.names():
            await daemon.record(client)


@dataclass
class _BringUp:
    folder: Folder
    plan: Plan
    clusters: dict[str, Cluster]
    clients: dict[str, Client]

    async def run(self, progress: Progress) -> None:
        progress(f"Starting the control planes of {', '.join(self.clusters)}")
        await self._for_each_cluster(self._start_api)
        progress("Adding nodes" + (" and installing the charts" if self.plan.berth else ""))
        await self._for_each_cluster(self._fill)
        if self.plan.berth:
            progress("Starting the proxy and the candidates")
            await self._start_berth()
        for name in self.folder.names():
            await _until_at_work(self.folder, name)
        if self.plan.controllers:
            await self._for_each_cluster(self._await_controllers)

    async def _for_each_cluster(
        self, step: Callable[[Cluster, Client], Coroutine[None, None, None]]
    ) -> None:
        await together(step(each, self.clients[name]) for name, each in self.clusters.items())

    async def _start_api(self, cluster: Cluster, client: Client) -> None:
        cluster.start_api()
        for path in ("/readyz", resource_path("namespaces", name="default")):
            await self._until_served(cluster, "the API server", path)

    async def _fill(self, cluster: Cluster, client: Client) -> None:
        account = {"name": "default", "namespace": "default"}
        await create_all(
            client, [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}]
        )
        await create_all(client, [kubelet_client_binding(), *self.plan.nodes[cluster.name]])
        if self.plan.berth:
            # Scenarios need the controllers.
            await install.install_chart(
                self.folder, cluster, self.plan.proxy_values, scenarios=self.plan.controllers
            )
            if cluster.name == SOURCE:
                await install.add_scenario_kind(client)
        # After the CRDs, which the garbage collector would otherwise take a while to notice.
        if self.plan.controllers:
            cluster.start_controller_manager()
            cluster.start_scheduler()
            cluster.start_kubelet(run_pods=self.plan.run_pods, heartbeats=cluster.name == SOURCE)

    async def _start_berth(self) -> None:
        source = self.clients[SOURCE]
        await install.start_proxy(self.folder, source, self.plan.standbys)
        for name, cluster in self.clusters.items():
            if name != SOURCE:
                client = self.clients[name]
                await install.start_candidate(
                    self.folder, cluster, client, self.plan.standbys, self.plan.round_trip
                )
        for name in self.folder.names():
            await _until_at_work(self.folder, name)

        async def linked() -> bool:
            targets = (await source.call(Request("GET", kinds.CLUSTER_TARGET.path())))["items"]
            statuses = [target.get("status", {}) for target in targets]
            return all(
                "nodes" in s and find_condition(s["conditions"], "Ready")["status"] == "True"
                for s in statuses
            )

        await _while_alive(self.folder, self.folder.names(), "the links to the targets", linked)

    async def _await_controllers(self, cluster: Cluster, client: Client) -> None:
        path = resource_path("configmaps", "default", "kube-root-ca.crt")
        await self._until_served(cluster, "the controllers", path)

    async def _until_served(self, cluster: Cluster, what: str, path: str) -> None:
        """All clusters wait at once, so each minds only its own processes."""
        own = [name for name in self.folder.names() if name.endswith(f"-{cluster.name}")]
        served = partial(_answers, self.clients[cluster.name], path)
        await _while_alive(self.folder, own, f"{what} of {cluster.name}", served)


async def _while_alive(
    folder: Folder, names: Sequence[str], what: str, check: Callable[[], Awaitable[object]]
) -> None:
    async def checked() -> object:
        for name in names:
            folder.check_alive(name)
        return await check()

    await until(f"{what} (see the logs in {folder.path})", checked)


async def _answers(client: Client, path: str) -> bool:
    return (await client.send(Request("GET", path))).ok


async def _until_at_work(folder: Folder, name: str, log_offset: int = 0) -> None:
    line = _READY_LINES.get(name.partition("-")[0])
    addresses = list(folder.listens(name).values())
    if not addresses and folder.port(name):
        addresses = [f"{LOOPBACK}:{folder.port(name)}"]

    async def at_work() -> bool:
        if line and not re.search(line, folder.log(name).read_bytes()[log_offset:]):
            return False
        for address in addresses:
            try:
                _, writer = await asyncio.open_connection(*address.split(":"))
            except OSError:
                return False
            writer.close()
        return True

    await _while_alive(folder, [name], name, at_work)
