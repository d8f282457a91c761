"""Stands in for the kubelets of one cluster: `python -m berthctl.sandbox.kubelet KUBECONFIG`."""

import asyncio
import logging
from pathlib import Path

import typer

from berth.api.names import VIRTUAL_NODE
from berth.kube.calls import resource_path
from berth.kube.client import connect
from berth.kube.dispatcher import Dispatcher
from berth.kube.objects import decode_node, decode_pod
from berth.kube.watch import Watch, start_watch
from berth.runtime.loop_clock import LoopClock
from berth.runtime.process import run_daemon
from berthctl.sandbox.kubelets import Kubelets
from berthctl.sandbox.own_pods import OwnPods

log = logging.getLogger("berthctl.sandbox.kubelet")


async def _run(kubeconfig: Path, pods: bool, heartbeats: bool) -> None:
    async with connect("sandbox-kubelet", kubeconfig) as client, asyncio.TaskGroup() as tasks:
        api = Dispatcher(client)
        tasks.create_task(api.run())
        kubelets = Kubelets(LoopClock(), api)
        nodes = Watch(
            client,
            resource_path("nodes"),
            decode_node,
            kubelets.node_changed,
            kubelets.node_removed,
            selectors={"labelSelector": f"!{VIRTUAL_NODE}"},
        )
        await start_watch(tasks, nodes)
        if heartbeats:
            kubelets.keep_beating()
        if pods:
            bound = Watch(
                client,
                resource_path("pods"),
                decode_pod,
                kubelets.pod_changed,
                kubelets.pod_removed,
                selectors={"fieldSelector": "spec.nodeName!="},
            )
            await start_watch(tasks, bound)
            await OwnPods(client, tasks, kubeconfig).watch()
        log.info("simulating the kubelets")


def main(kubeconfig: Path, pods: bool = True, heartbeats: bool = False) -> None:
    run_daemon(_run(kubeconfig, pods, heartbeats))


if __name__ == "__main__":
    typer.run(main)
