"""Puts the load through one contender whose clusters are up, and measures it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from berth.api.names import PROXY_SCHEDULER
from berth.framework.listers import Change
from berth.kube.calls import Request, patch, resource_path
from berth.kube.client import Client
from berthctl.bench import meters
from berthctl.bench.audit import Audit, audit
from berthctl.bench.contenders import Contender
from berthctl.bench.observer import Observer
from berthctl.bench.workloads import TARGETS, BenchPod, Size, Workload
from berthctl.objects import call_all, create_all, until
from berthctl.sandbox.control_plane import SOURCE
from berthctl.sandbox.processes import Folder

WARM_UP = BenchPod("bench-warm-up", Size(0, 0))
_IDLE_PODS = 100
# Below the 50 requests a second that kube-scheduler ships with.
_IDLE_GAP = 0.03
_REST_SECONDS = 2.0
# Beside a crowd, one in this many pods finishes as soon as it is placed.
_FINISHING = 10


@dataclass(frozen=True)
class Usage:
    cpu_ms_per_pod: float
    # The part of that which was spent before the last placement.
    cpu_ms_per_pod_in_burst: float
    peak_mib: float
    # Of one core.
    cpu_percent_at_rest: float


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
    # With kubelets: until the source shows every pod as Running, and until none is left.
    seconds_to_run: float | None = None
    seconds_to_delete: float | None = None
    # Of the proxies and candidates, in each of those two stages.
    cpu_ms_per_pod_to_run: float | None = None
    cpu_ms_per_pod_to_delete: float | None = None


@dataclass
class Trial:
    contender: Contender
    load: Workload
    folder: Folder
    clients: Mapping[str, Client]
    observer: Observer
    created: list[BenchPod] = field(default_factory=list)

    async def measure(self) -> Result:
        load, observer = self.load, self.observer
        # The first pod shows that the scheduler is up.
        await self._submit([WARM_UP, *load.crowd(self.contender.crowd)])
        await self._quiet()
        losing_before = await self._losing_writes()
        cpu_before = meters.cpu_seconds(self.folder)
        start = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            if self.contender.crowd:
                tasks.create_task(self._finish(load.pods[::_FINISHING]))
            await self._submit(load.pods)
        cpu_placed = meters.cpu_seconds(self.folder)
        end = await self._quiet()
        cpu = meters.cpu_seconds(self.folder)
        await asyncio.sleep(_REST_SECONDS)
        cpu_rested = meters.cpu_seconds(self.folder)
        losing_writes = await self._losing_writes() - losing_before

        times = [observer.placed_at[p.name] for p in load.pods if p.name in observer.placed_at]
        seconds = max(times, default=end) - start
        homes = {name: list(found.values()) for name, found in observer.homes.items()}
        verdict = audit(replace(load, pods=[WARM_UP, *load.pods]), homes, await self._devices())
        idle = await self._idle_milliseconds()
        p50, p99 = np.percentile(idle, [50, 99]).tolist() if idle else (None, None)
        in_all = meters.ms_per_pod(cpu_before, cpu, len(load.pods))
        in_burst = meters.ms_per_pod(cpu_before, cpu_placed, len(load.pods))
        usage = {
            name: Usage(
                in_all[name],
                in_burst[name],
                meters.peak_bytes(self.folder, name) / 2**20,
                (cpu_rested[name] - cpu[name]) * 100 / _REST_SECONDS,
            )
            for name in cpu
        }
        return Result(
            self.contender.name,
            len(times),
            sum(pod.name in observer.placed_at for pod in load.largest_pods()),
            seconds,
            end - start,
            len(times) / seconds,
            p50,
            p99,
            losing_writes if self.contender.berth and load.rule != "dra" else None,
            usage,
            verdict,
        )

    async def live_out(self, result: Result, start_kubelets: Callable[[], None]) -> Result:
        """Runs the placed pods, and then deletes them."""
        observer = self.observer

        async def run() -> None:
            start_kubelets()
            await observer.until("started", lambda: len(observer.started), len(observer.placed_at))

        async def delete() -> None:
            paths = (resource_path("pods", self.load.namespace_of(p), p.name) for p in self.created)
            await call_all(self.clients[SOURCE], (Request("DELETE", path) for path in paths))
            await observer.until("deleted", lambda: observer.gone, observer.ever_seen)

        seconds_to_run, cpu_to_run = await self._stage(run)
        await self._quiet()
        seconds_to_delete, cpu_to_delete = await self._stage(delete)
        return replace(
            result,
            seconds_to_run=seconds_to_run,
            seconds_to_delete=seconds_to_delete,
            cpu_ms_per_pod_to_run=cpu_to_run,
            cpu_ms_per_pod_to_delete=cpu_to_delete,
        )

    async def _stage(self, work: Callable[[], Awaitable[None]]) -> tuple[float, float]:
        """Its seconds, and the CPU per pod of Berth's daemons."""

        def daemons_cpu() -> float:
            cpu = meters.cpu_seconds(self.folder)
            return sum(cpu[name] for name in cpu if name.startswith(("proxy", "candidate")))

        start, before = time.monotonic(), daemons_cpu()
        await work()
        return time.monotonic() - start, (daemons_cpu() - before) * 1000 / len(self.created)

    async def _submit(self, pods: Sequence[BenchPod]) -> None:
        scheduler = PROXY_SCHEDULER if self.contender.berth else "default-scheduler"
        await create_all(self.clients[SOURCE], (self.load.manifest(p, scheduler) for p in pods))
        self.created += pods
        await self.observer.until("placed or refused", self.observer.judged, len(self.created))

    async def _finish(self, pods: Sequence[BenchPod]) -> None:
        observer = self.observer
        for pod in pods:
            while pod.name not in observer.placed_at and pod.name not in observer.refused:
                await observer.next_change()
            if pod.name in observer.placed_at:
                cluster, name = observer.runs_as[pod.name]
                path = resource_path("pods", "default", name, "status")
                await self.clients[cluster].call(patch(path, {"status": {"phase": "Succeeded"}}))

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
            return not busy and await self.observer.quiet()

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
