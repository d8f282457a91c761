"""Runs the load once per contender, each on three fresh control planes."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace

from berth.api.names import ENABLED
from berth.api.policy import PLACEMENT_POLICY
from berth.kube.calls import Request
from berth.kube.client import Client
from berthctl.bench.contenders import Contender
from berthctl.bench.observer import Observer
from berthctl.bench.trial import Result, Trial
from berthctl.bench.workloads import SECOND, TARGETS, Workload
from berthctl.objects import create_all, until
from berthctl.sandbox.bring_up import Plan, Progress, admin_clients, start_again, temporary
from berthctl.sandbox.control_plane import SOURCE


async def run(
    loads: Sequence[Workload], contenders: Sequence[Contender], progress: Progress
) -> list[list[Result]]:
    """For each load, a result per contender."""
    # Inherited by every process of every contender. They share a few cores, and would otherwise
    # preempt each other on each message.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    return [[await _contend(each, load, progress) for each in contenders] for load in loads]


async def _contend(contender: Contender, load: Workload, progress: Progress) -> Result:
    berth, nodes = contender.berth, load.nodes
    policy = load.policy if contender.follows_policy else None
    load = replace(load, policy=policy, split=contender.split)
    parts = ([], nodes[0::2], nodes[1::2]) if berth else (nodes, [], [])
    shares = dict(zip((SOURCE, *TARGETS), parts, strict=True))
    plan = Plan(
        {name: list(load.cluster(share, bool(contender.crowd))) for name, share in shares.items()},
        berth=berth,
        controllers=False,
        candidate_config=load.candidate_config,
        round_trip=contender.round_trip,
        proxy_values={f"shares.{SECOND}.namespaces": f"{{{SECOND}}}"} if load.split else {},
    )
    progress(f"{contender.label}: starting three clusters with {len(nodes):,} nodes in all")
    async with (
        temporary(plan, lambda text: progress(f"  {text}")) as (folder, clusters),
        admin_clients(folder, list(clusters)) as clients,
        asyncio.TaskGroup() as tasks,
    ):
        hosts = [clusters[name] for name, share in shares.items() if share]

        def start_kubelets() -> None:
            for cluster in hosts:
                cluster.start_kubelet(run_pods=True, heartbeats=False)

        if not berth:
            hosts[0].start_scheduler(rate_limited=contender.rate_limited, profile=contender.profile)
        for cluster in hosts if load.rule == "dra" else ():
            cluster.start_controller_manager("resource-claim-controller")
            # Only the target's own scheduler allocates devices.
            if berth:
                cluster.start_scheduler(rate_limited=False)
        if berth and load.policy:
            await _create_policies(clients[SOURCE], load)
        if load.split:
            for client in clients.values():
                await _create_second_namespace(client)
            await start_again(folder, f"proxy-share-{SECOND}")
        observer = Observer(clients, delegated=berth)
        watchers = [tasks.create_task(watch.run()) for watch in observer.watches]
        for watch in observer.watches:
            await watch.synced.wait()
        trial = Trial(contender, load, folder, clients, observer)
        progress(f"  Placing {len(load.pods):,} pods")
        result = await trial.measure()
        if load.whole_life:
            progress("  Running and deleting them")
            result = await trial.live_out(result, start_kubelets)
        for watcher in watchers:
            watcher.cancel()
    return result


async def _create_second_namespace(client: Client) -> None:
    for kind, metadata in (
        ("Namespace", {"name": SECOND, "labels": {ENABLED: "true"}}),
        ("ServiceAccount", {"name": "default", "namespace": SECOND}),
    ):
        await create_all(client, [{"apiVersion": "v1", "kind": kind, "metadata": metadata}])


async def _create_policies(source: Client, load: Workload) -> None:
    async def in_force() -> bool:
        listed = await source.call(Request("GET", PLACEMENT_POLICY.path()))
        return all("status" in policy for policy in listed["items"])

    await create_all(source, load.policies())
    await until("the proxy to read the policy", in_force, 60)
