"""The proxy's CPU per pod with 2 targets and with many.

The proxy and the source's API server are real, and so are the links. Only the targets' clusters
are simulated, since a machine has no room for a hundred API servers.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import msgspec
from rich.console import Console

from berth.api import kinds
from berth.api.names import API_VERSION, PROXY_SCHEDULER
from berth.kube.calls import Request
from berth.kube.client import Client
from berth.kube.objects import Json, find_condition
from berth.link.credentials import encode
from berth.net import pki
from berth.net.pki import TLS_FILES
from berthctl.bench import meters
from berthctl.bench.observer import Observer
from berthctl.bench.printing import Figures, print_json
from berthctl.bench.simulated_targets import SimulatedTarget
from berthctl.bench.trial import WARM_UP
from berthctl.bench.workloads import Workload
from berthctl.objects import create_all, until
from berthctl.sandbox.bring_up import Plan, Progress, admin_clients, temporary
from berthctl.sandbox.control_plane import LOOPBACK, PYTHON, SOURCE, free_port
from berthctl.sandbox.install import NAMESPACE
from berthctl.sandbox.processes import Folder

FEW = 2
_CANDIDATES = "simulated-targets"
_SECRET = "bench-link"


@dataclass(frozen=True)
class Result:
    targets: int
    placed: int
    pods_per_second: float
    proxy_cpu_ms_per_pod: float
    # Of all candidates, with their simulated clusters.
    candidates_cpu_ms_per_pod: float
    # The pods in one target.
    fewest: int
    most: int


async def run(loads: Sequence[Workload], targets: int, progress: Progress) -> list[list[Result]]:
    """For each load, the result with few targets and that with many."""
    return [[await _try(load, count, progress) for count in (FEW, targets)] for load in loads]


def report(results: Sequence[Sequence[Result]], as_json: bool) -> None:
    ratio = median(many.proxy_cpu_ms_per_pod / few.proxy_cpu_ms_per_pod for few, many in results)
    if as_json:
        return print_json({"results": results, "proxy_cpu_ratio": ratio})
    columns = {f"{runs[0].targets} targets": runs for runs in zip(*results, strict=True)}
    figures = Figures(f"Median of {len(results)}" if len(results) > 1 else "One run", columns)
    figures.row("Pods placed", lambda r: r.placed)
    figures.row("Pods/s", lambda r: r.pods_per_second)
    figures.row("Proxy CPU per pod, ms", lambda r: r.proxy_cpu_ms_per_pod, 2)
    figures.row("Simulated targets' CPU per pod, ms", lambda r: r.candidates_cpu_ms_per_pod, 2)
    figures.row("Fewest pods in a target", lambda r: r.fewest)
    figures.row("Most pods in a target", lambda r: r.most)
    verdict = (
        f"With {results[0][1].targets} targets the proxy takes {ratio:.2f} times the CPU per pod."
    )
    Console().print(figures.table, verdict)


async def _try(load: Workload, count: int, progress: Progress) -> Result:
    progress(f"{count} targets: starting the source and the simulated clusters")
    plan = Plan({SOURCE: []}, controllers=False)
    async with (
        temporary(plan, lambda text: progress(f"  {text}")) as (folder, _),
        admin_clients(folder, [SOURCE]) as clients,
        asyncio.TaskGroup() as tasks,
    ):
        source, observer = clients[SOURCE], Observer(clients, delegated=False)
        await create_all(source, [*_start_targets(folder, load, count), *load.policies()])
        await until("the links to the targets", lambda: _linked(folder, source))
        watcher = tasks.create_task(observer.watches[0].run())
        await create_all(source, [load.manifest(WARM_UP, PROXY_SCHEDULER)])
        await observer.until("placed", lambda: len(observer.placed_at), 1)
        progress(f"  Placing {len(load.pods):,} pods")
        result = await _measure(load, count, folder, source, observer)
        watcher.cancel()
    return result


def _start_targets(folder: Folder, load: Workload, count: int) -> list[Json]:
    """Returns what the source needs in order to link to them."""
    ports = [free_port() for _ in range(count)]
    targets = [
        SimulatedTarget(f"target-{row + 1}", port, list(load.cluster(load.nodes[row::count])))
        for row, port in enumerate(ports)
    ]
    authority = pki.Authority.create("bench")
    tls_dir = authority.issue("berth", hosts=[LOOPBACK]).write(folder.state / _CANDIDATES)
    listing, config = tls_dir / "targets.json", tls_dir / "config.yaml"
    listing.write_bytes(msgspec.json.encode(targets))
    config.write_bytes(load.candidate_config)
    options = [f"--config={config}"] if load.candidate_config else []
    module = SimulatedTarget.__module__
    folder.launch(_CANDIDATES, [*PYTHON, module, listing, tls_dir, *options])
    files = dict(zip(TLS_FILES, authority.issue(SOURCE, client=True), strict=True))
    named = {"name": _SECRET, "namespace": NAMESPACE}
    return [
        {"apiVersion": "v1", "kind": "Secret", "metadata": named, "data": encode(files)},
        *(
            {
                "apiVersion": API_VERSION,
                "kind": "ClusterTarget",
                "metadata": {"name": target.name},
                "spec": {"endpoint": f"{LOOPBACK}:{target.port}", "credentialsSecret": _SECRET},
            }
            for target in targets
        ),
    ]


async def _linked(folder: Folder, source: Client) -> bool:
    folder.check_alive(_CANDIDATES)
    await asyncio.sleep(0.5)
    targets = (await source.call(Request("GET", kinds.CLUSTER_TARGET.path())))["items"]
    conditions = (target.get("status", {}).get("conditions", ()) for target in targets)
    return all(find_condition(each, "Ready").get("status") == "True" for each in conditions)


async def _measure(
    load: Workload, count: int, folder: Folder, source: Client, observer: Observer
) -> Result:
    await until("the proxy to go quiet", observer.quiet)
    before, start = meters.cpu_seconds(folder), time.monotonic()
    await create_all(source, (load.manifest(pod, PROXY_SCHEDULER) for pod in load.pods))
    await observer.until("placed or refused", observer.judged, len(load.pods) + 1)
    # So that the writes that it puts off count too.
    await until("the proxy to go quiet", observer.quiet, 600)
    cpu = meters.ms_per_pod(before, meters.cpu_seconds(folder), len(load.pods))
    placed = [pod.name for pod in load.pods if pod.name in observer.placed_at]
    homes = Counter(home for name in placed for home in observer.homes[name].values())
    shares = [*homes.values(), *[0] * (count - len(homes))]
    rate = len(placed) / (max(observer.placed_at.values()) - start) if placed else 0
    return Result(
        count, len(placed), rate, cpu["proxy"], cpu[_CANDIDATES], min(shares), max(shares)
    )
