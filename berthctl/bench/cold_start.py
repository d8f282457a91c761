"""Starts the candidate and kube-scheduler in turn on one full cluster, while a pod waits."""

import asyncio
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle
from operator import attrgetter
from statistics import median

import msgspec
from rich.console import Console

from berth.api import kinds, names
from berth.errors import UserError
from berth.kube.calls import Request, create_pod, resource_path
from berth.kube.client import Client
from berth.kube.objects import Json
from berthctl.bench import meters
from berthctl.bench.printing import Figures, print_json
from berthctl.bench.workloads import PODS_PER_NODE, TARGETS, BenchPod, Size, Workload
from berthctl.objects import create_all, until
from berthctl.sandbox.bring_up import Plan, Progress, admin_clients, temporary
from berthctl.sandbox.control_plane import SOURCE
from berthctl.sandbox.processes import Folder
from candidate.core.delegates.manifest import Identity, LinkId, Offered, delegate_manifest

_TARGET = TARGETS[0]
# Not the proxy's own link, or it would delete these delegates, which have no pods in its cluster.
_ELSEWHERE = LinkId("elsewhere", f"elsewhere/{_TARGET}")
_PATIENCE = 180
# For what a process puts off until after its first placement.
_SETTLE_SECONDS = 1.0


@dataclass(frozen=True)
class _Contender:
    process: str
    # Where its pod is created, and for which scheduler.
    cluster: str
    scheduler: str


_CANDIDATE = _Contender("candidate-1", SOURCE, names.PROXY_SCHEDULER)
_KUBE_SCHEDULER = _Contender(f"scheduler-{_TARGET}", _TARGET, names.DEFAULT_SCHEDULER)


@dataclass(frozen=True)
class Start:
    seconds: float
    cpu_seconds: float
    peak_mib: float


Starts = dict[str, list[Start]]


async def run(load: Workload, runs: int, progress: Progress) -> Starts:
    if load.rule == "dra" or load.gang or load.policy:
        raise UserError("--cold-start goes with none of --workload dra, --gang and --policy")
    if len(load.pods) > len(load.nodes) * (PODS_PER_NODE - 10):
        raise UserError(f"--cold-start takes at most {PODS_PER_NODE - 10} pods for each node")
    objects = {SOURCE: [], _TARGET: list(load.cluster(load.nodes))}
    plan = Plan(objects, controllers=False, candidate_config=load.candidate_config)
    async with (
        temporary(plan, progress) as (folder, clusters),
        admin_clients(folder, list(clusters)) as clients,
    ):
        clusters[_TARGET].start_scheduler(rate_limited=False)
        folder.kill(_CANDIDATE.process, _KUBE_SCHEDULER.process)
        progress(f"Filling {len(load.nodes):,} nodes with {len(load.pods):,} delegates")
        anchor = await clients[_TARGET].call(Request("GET", kinds.ANCHOR.path(name=names.ANCHOR)))
        await create_all(clients[_TARGET], _residents(load, anchor["metadata"]["uid"]))
        progress("Starting the candidate and kube-scheduler in turn")
        return await _take_turns(load, runs, folder, clients)


def _residents(load: Workload, anchor_uid: str) -> Iterator[Json]:
    """Delegates, since the candidate keeps more of them than of the cluster's own pods."""
    for pod, node in zip(load.pods, cycle(load.nodes)):
        template = msgspec.json.encode(load.manifest(pod, names.DEFAULT_SCHEDULER))
        identity = Identity(_ELSEWHERE, str(uuid.uuid4()), 1, "default", pod.name)
        yield delegate_manifest(Offered.parse("default", template), identity, node.name, anchor_uid)


async def _take_turns(
    load: Workload, runs: int, folder: Folder, clients: Mapping[str, Client]
) -> Starts:
    async def start(contender: _Contender) -> Start:
        client, name = clients[contender.cluster], f"probe-{uuid.uuid4().hex[:8]}"

        async def bound() -> bool:
            folder.check_alive(contender.process)
            pod = await client.call(Request("GET", resource_path("pods", "default", name)))
            return "nodeName" in pod["spec"]

        folder.kill(_CANDIDATE.process, _KUBE_SCHEDULER.process)
        await client.call(
            create_pod(load.manifest(BenchPod(name, Size(0, 0)), contender.scheduler))
        )
        begun = time.monotonic()
        folder.start(contender.process)
        await until(f"{contender.process} to place a pod", bound, _PATIENCE)
        seconds = time.monotonic() - begun
        await asyncio.sleep(_SETTLE_SECONDS)
        cpu = meters.cpu_seconds(folder)[contender.process]
        return Start(seconds, cpu, meters.peak_bytes(folder, contender.process) / 2**20)

    # The first does not count: during the filling, the proxy has come to dial only rarely.
    await start(_CANDIDATE)
    # In pairs, since the machine's speed drifts.
    pairs = [(await start(_CANDIDATE), await start(_KUBE_SCHEDULER)) for _ in range(runs)]
    return {"berth": [own for own, _ in pairs], "lifted": [other for _, other in pairs]}


def report(load: Workload, starts: Starts, as_json: bool) -> None:
    if as_json:
        return print_json(load.size() | {"starts": starts})
    own, other = starts.values()
    title = f"A start on {len(load.pods):,} pods, {len(load.nodes):,} nodes"
    figures, ratios = Figures(title, {"Candidate": own, "kube-scheduler": other}), []
    for label, field in (
        ("Seconds to the first placement", "seconds"),
        ("CPU seconds", "cpu_seconds"),
        ("Peak MiB", "peak_mib"),
    ):
        figure = attrgetter(field)
        figures.row(label, figure, 1)
        ratios.append(f"{median(map(figure, own)) / median(map(figure, other)):.2f}")
    Console().print(figures.table, f"Ratios: {', '.join(ratios)}", highlight=False)
