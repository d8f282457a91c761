"""Real candidates on clusters in memory, each with its own port, all in one process."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec
import typer

from berth.kube.objects import Json
from berth.link.credentials import Trust
from berth.link.identity import Identity
from berth.link.listener import Listener
from berth.link.pipes import CONNECT, Ending
from berth.runtime.loop_clock import LoopClock
from berth.runtime.process import run_daemon
from berthctl.sandbox.control_plane import LOOPBACK, SOURCE
from berthctl.sandbox.install import NAMESPACE
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.target import Candidate
from candidate.link.streams import Desk
from candidate.settings import load_settings


class SimulatedTarget(msgspec.Struct):
    name: str
    port: int
    objects: list[Json]


@dataclass
class _Gate:
    desk: Desk
    trust: Trust

    def roots(self) -> bytes:
        return self.trust.ca

    def trust_for(self, name: str) -> Trust | Ending:
        return self.desk.refusal(name) or self.trust


async def _serve(targets: list[SimulatedTarget], identity: Identity, config: Path | None) -> None:
    assert identity.trust
    clock, settings = LoopClock(), load_settings("simulated", NAMESPACE, config, {})
    grant = {"kind": "ClusterSource", "metadata": {"name": SOURCE}, "spec": {"namespaces": ["*"]}}
    async with AsyncExitStack() as listeners, asyncio.TaskGroup() as tasks:
        for target in targets:
            cluster = Cluster(clock, target.name)
            for manifest in (grant, *target.objects):
                cluster.api.create(manifest)
            desk = Desk(lambda: "it is starting")
            tasks.create_task(desk.serve(Candidate(cluster, settings).core, lambda: True))
            listener = Listener(identity, _Gate(desk, identity.trust), {CONNECT: desk.attend})
            await listeners.enter_async_context(listener.listening(f"{LOOPBACK}:{target.port}"))


def main(targets: Path, tls_dir: Path, config: Path | None = None) -> None:
    listed = msgspec.json.decode(targets.read_bytes(), type=list[SimulatedTarget])
    run_daemon(_serve(listed, Identity(tls_dir), config))


if __name__ == "__main__":
    typer.run(main)
