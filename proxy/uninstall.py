"""The pre-delete hook of berth-proxy: `python -m proxy.uninstall`."""

import asyncio
import logging
import time
from pathlib import Path
from typing import Annotated

import typer

from berth.api import names
from berth.errors import plain_errors
from berth.kube.calls import Request, delete, patch, resource_path
from berth.kube.client import Client, connect
from berth.kube.objects import Meta, decode_node, decode_pod
from berth.kube.watch import list_all
from berth.observability.logs import set_up_logs
from berth.runtime import process, uninstall
from proxy.webhook.certificate import CONFIGURATION, CONFIGURATIONS

log = logging.getLogger("proxy.uninstall")

_POLL_SECONDS = 1.0
# For every API server to learn of a change, and for the writes under way to land.
_SETTLE_SECONDS = 3.0


async def run(kubeconfig: Path | None, namespace: str, wait_seconds: float) -> None:
    async with connect("berth-proxy-uninstall", kubeconfig) as client:
        # Or the pods' replacements would be elected, and wait for good. Until Helm deletes the
        # election's policy, it refuses them, and their controllers try again.
        await uninstall.do_all(client, [Request("DELETE", f"{CONFIGURATIONS}/{CONFIGURATION}")])
        await asyncio.sleep(_SETTLE_SECONDS)
        deadline = time.monotonic() + wait_seconds
        # The running leader deletes each one's delegate, and only then lets the pod go.
        while await _delete_placed(client) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        # An offer that was out before the cordon could otherwise still end in a finalizer.
        await uninstall.revoke(client, names.PROXY_SCHEDULER)
        await asyncio.sleep(_SETTLE_SECONDS)
        left = await _delete_placed(client)
        for pod in left:
            log.warning("the delegate of %s/%s may be left in its target", pod.namespace, pod.name)
        held = [pod for pod in left if names.PLACING_FINALIZER in pod.finalizers]
        await uninstall.drop_finalizer(client, held, names.PLACING_FINALIZER)
        await uninstall.clear_lease(client, names.PROXY_SCHEDULER, namespace)


async def _delete_placed(client: Client) -> list[Meta]:
    """Cordons the virtual nodes, and returns the pods that were still there."""
    nodes = await list_all(
        client, resource_path("nodes"), decode_node, labelSelector=names.VIRTUAL_NODE
    )
    cordon = {"spec": {"unschedulable": True}}
    open_nodes = [node.metadata.name for node in nodes if not node.spec.unschedulable]
    await uninstall.do_all(
        client, (patch(resource_path("nodes", "", n), cordon) for n in open_nodes)
    )
    virtual = {node.metadata.name for node in nodes}
    elected = f"spec.schedulerName!={names.DEFAULT_SCHEDULER}"
    placed = [
        pod.metadata
        for pod in await list_all(client, resource_path("pods"), decode_pod, fieldSelector=elected)
        if pod.spec.node_name in virtual or names.PLACING_FINALIZER in pod.metadata.finalizers
    ]
    deletes = [delete(uninstall.pod_path(p), p.uid) for p in placed if not p.deletion_timestamp]
    for failure in await uninstall.send_all(client, deletes):
        log.warning("%s", failure)
    log.info("%d placed pods are left", len(placed))
    return placed


def main(
    kubeconfig: process.Kubeconfig = None,
    namespace: process.Namespace = "berth-system",
    wait_seconds: Annotated[int, typer.Option(min=0, help="For the placed pods to end.")] = 60,
    log_format: process.LogFormat = "text",
) -> None:
    """Delete every pod that Berth placed from this cluster, and shut the proxy out for good."""
    set_up_logs(log_format)
    with plain_errors():
        asyncio.run(run(kubeconfig, namespace, wait_seconds))


if __name__ == "__main__":
    typer.run(main)
