"""The pre-delete hook of berth-candidate: `python -m candidate.uninstall`."""

import asyncio
import time
from pathlib import Path

import msgspec
import typer

from berth.api import kinds, names
from berth.errors import plain_errors
from berth.kube.calls import resource_path
from berth.kube.client import Client, connect
from berth.kube.objects import Object, decode_object, decode_pod
from berth.kube.watch import list_all
from berth.observability.logs import set_up_logs
from berth.runtime import process, uninstall
from candidate.core.delegates.anchor import Anchor
from candidate.core.delegates.lookup import CREATE_DEADLINE
from candidate.core.delegates.manifest import Identity, identify


async def run(kubeconfig: Path | None, namespace: str) -> None:
    async with connect("berth-candidate-uninstall", kubeconfig) as client:
        await uninstall.revoke(client, names.CANDIDATE_SCHEDULER)
        # A create that was let in before may still be behind a slow webhook.
        await asyncio.sleep(CREATE_DEADLINE)
        pods = await list_all(client, resource_path("pods"), decode_pod)
        held = [pod.metadata for pod in pods if names.HISTORY_FINALIZER in pod.metadata.finalizers]
        await _mark_on_anchor(client, [identity for identity in map(identify, held) if identity])
        await uninstall.drop_finalizer(client, held, names.HISTORY_FINALIZER)
        await uninstall.clear_lease(client, names.CANDIDATE_SCHEDULER, namespace)


async def _mark_on_anchor(client: Client, delegates: list[Identity]) -> None:
    """Or a later candidate would tell a source that one of these, since deleted, never ran."""
    anchor = Anchor()
    # With no Anchor there is nothing to mark: the next one begins a new era.
    for found in await list_all(
        client, kinds.ANCHOR.path(), decode_object, fieldSelector=f"metadata.name={names.ANCHOR}"
    ):
        anchor.update(found)
        for source in {identity.link.source for identity in delegates}:
            own = [identity for identity in delegates if identity.link.source == source]
            marked = await client.call(anchor.record(source, own, time.time()))
            anchor.update(msgspec.convert(marked, Object))


def main(
    kubeconfig: process.Kubeconfig = None,
    namespace: process.Namespace = "berth-system",
    log_format: process.LogFormat = "text",
) -> None:
    """Shut the candidate out for good, and free its delegates of finalizers. They keep running."""
    set_up_logs(log_format)
    with plain_errors():
        asyncio.run(run(kubeconfig, namespace))


if __name__ == "__main__":
    typer.run(main)
