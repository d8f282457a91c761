"""Runs the load once per contender, each on three fresh control planes."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from berth.api.names import PROXY_SCHEDULER
from berth.api.policy import PLACEMENT_POLICY
from berth.errors import UserError
from berth.framework.listers import Change
from berth.kube.calls import Request
from berth.kube.client import Client
from berthctl.bench import meters
from berthctl.bench.audit import Audit, audit
from berthctl.bench.observer import Observer
from berthctl.bench.workloads import TARGETS, BenchPod, Size, Workload
from berthctl.objects import create_all, until
from berthctl.sandbox.bring_up import Plan, Progress, admin_clients, temporary
from berthctl.sandbox.control_plane import SOURCE
from berthctl.sandbox.processes import Folder

CONTENDERS = {
    "berth": "Berth",
    "lifted": "kube-scheduler, limit lifted",
    "shipped": "kube-scheduler as shipped",
    "packing": "kube-scheduler, MostAllocated",
}
_USUAL = ("berth", "lifted", "shipped")
_PACKING = {
    "pluginConfig": [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    ]
}
_WARM_UP = BenchPod("bench-warm-up", Size(0, 0))
_IDLE_PODS = 100
# Below the 50 requests a second that kube-scheduler ships with.
_IDLE_GAP = 0.03
_QUIET_SECONDS = 1.5


@dataclass(frozen=True)
class Usage:
    cpu_ms_per_pod: float
    peak_mib: float


@dataclass(frozen=True)
class Result:
    contender: str
    placed: int
    # Of the pods that ask for the most GPUs.
    largest_placed: int
    # From the first create to the last placement, and to the last write of any kind.
    seconds: float
    seconds_until_quiet: float
    pods_per_second: float
    # None where the nodes had no room left for the probes.
    idle_p50_ms: float | None
    idle_p99_ms: float | None
    # In the targets, writes other than those to a winning delegate.
    # None for DRA, where the winner's own controllers write claims too.
    losing_writes: int | None
    processes: dict[str, Usage]
    audit: Audit


async def run(load: Workload, only: Sequence[str] | None, progress: Progress) -> list[Result]:
    if unknown := set(only or ()) - CONTENDERS.keys():
        raise UserError(f"--only: {min(unknown)!r} is not one of {', '.join(CONTENDERS)}")
    # Inherited by every process of every contender. They share a few cores, and would otherwise
    # preempt each other on each message.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    return [await _contend(name, load, progress) for name in CONTENDERS if name in (only or _USUAL)]


async def _contend(contender: str, load: Workload, progress: Progress) -> Result:
    berth = contender == "berth"
    nodes = load.nodes
    split = ([], nodes[0::2], nodes[1::2]) if berth else (nodes, [], [])
    shares = dict(zip((SOURCE, *TARGETS), split, strict=True))
    objects = {name: list(load.cluster(share)) for name, share in shares.items()}
    plan = Plan(objects, berth=berth, controllers=False, candidate_config=load.candidate_config)
    progress(f"{CONTENDERS[contender]}: starting three clusters with {len(nodes):,} nodes in all")
    async with (
        temporary(plan, lambda text: progress(f"  {text}")) as (folder, clusters),
        admin_clients(folder, list(clusters)) as clients,
        asyncio.TaskGroup() as tasks,
    ):
        if not berth:
            profile = _PACKING if contender == "packing" else None
            clusters[SOURCE].start_scheduler(rate_limited=contender == "shipped", profile=profile)
        for cluster in (clusters[name] for name in shares if shares[name] and load.rule == "dra"):
            cluster.start_controller_manager("resource-claim-controller")
            # Only the target's own scheduler allocates devices.
            if berth:
                cluster.start_scheduler(rate_limited=False)
        if berth and load.policy:
            await _create_policies(clients[SOURCE], load)
        observer = Observer(clients, delegated=berth)
        watchers = [tasks.create_task(watch.run()) for watch in observer.watches]
        for watch in observer.watches:
            await watch.synced.wait()
        trial = _Trial(
            load, folder, clients, observer, PROXY_SCHEDULER if berth else "default-scheduler"
        )
        progress(f"  Placing {len(load.pods):,} pods")
        result = await trial.measure(contender)
        for watcher in watchers:
            watcher.cancel()
    return result


async def _create_policies(source: Client, load: Workload) -> None:
    async def in_force() -> bool:
        listed = await source.call(Request("GET", PLACEMENT_POLICY.path()))
        return all("status" in policy for policy in listed["items"])

    await create_all(source, load.policies())
    await until("the proxy to read the policy", in_force, 60)


@dataclass
class _Trial:
    load: Workload
    folder: Folder
    clients: Mapping[str, Client]
    observer: Observer
    scheduler: str
    created: int = 0

    async def measure(self, contender: str) -> Result:
        load, observer = self.load, self.observer
        # The first pod shows that the scheduler is up.
        await self._submit([_WARM_UP])
        await self._quiet()
        losing_before = await self._losing_writes()
        cpu_before = meters.cpu_seconds(self.folder)
        start = time.monotonic()
        await self._submit(load.pods)
        end = await self._quiet()
        cpu = meters.cpu_seconds(self.folder)
        losing_writes = await self._losing_writes() - losing_before

        times = [observer.placed_at[p.name] for p in load.pods if p.name in observer.placed_at]
        seconds = max(times, default=end) - start
        homes = {name: list(found.values()) for name, found in observer.homes.items()}
        verdict = audit(replace(load, pods=[_WARM_UP, *load.pods]), homes, await self._devices())
        idle = await self._idle_milliseconds()
        p50, p99 = np.percentile(idle, [50, 99]).tolist() if idle else (None, None)
        usage = {
            name: Usage(
                (cpu[name] - cpu_before[name]) * 1000 / len(load.pods),
                meters.peak_bytes(self.folder, name) / 2**20,
            )
            for name in cpu
        }
        rate = len(times) / seconds
        return Result(
            contender,
            len(times),
            sum(pod.name in observer.placed_at for pod in load.largest_pods()),
            seconds,
            end - start,
            rate,
            p50,
            p99,
            losing_writes if contender == "berth" and load.rule != "dra" else None,
            usage,
            verdict,
        )

    async def _submit(self, pods: Sequence[BenchPod]) -> None:
        await create_all(
            self.clients[SOURCE], (self.load.manifest(pod, self.scheduler) for pod in pods)
        )
        self.created += len(pods)
        await self.observer.until_judged(self.created)

    async def _idle_milliseconds(self) -> list[float]:
        samples = []
        for number in range(_IDLE_PODS):
            await asyncio.sleep(_IDLE_GAP)
            probe, start = BenchPod(f"bench-probe-{number}", Size(0, 0)), time.monotonic()
            await self._submit([probe])
            if probe.name not in self.observer.placed_at:
                return []
            samples.append((self.observer.placed_at[probe.name] - start) * 1000)
        return samples

    async def _quiet(self) -> float:
        """Waits out the writes that a scheduler puts off, so that their CPU counts too.

        Returns when the last pod changed.
        """

        async def idle() -> bool:
            before = sum(meters.cpu_seconds(self.folder).values())
            await asyncio.sleep(0.5)
            busy = sum(meters.cpu_seconds(self.folder).values()) - before > 0.08
            return not busy and time.monotonic() - self.observer.last_change > _QUIET_SECONDS

        await until("the clusters to go quiet", idle, 600)
        return self.observer.last_change

    async def _losing_writes(self) -> int:
        counted = [await meters.api_writes(self.clients[target]) for target in TARGETS]
        return sum(counted) - self.observer.delegate_writes.total()

    async def _devices(self) -> list[str]:
        """Each allocation of a device."""
        request = Request("GET", Change.RESOURCE_CLAIM.value)
        return [
            f"{result['pool']}/{result['device']}"
            for client in self.clients.values()
            for claim in (await client.call(request))["items"]
            for result in claim["status"]
            .get("allocation", {})
            .get("devices", {})
            .get("results", ())
        ]
