"""Keeps the Anchor, which owns every delegate."""

import asyncio
from functools import partial

from berth.api import kinds, names
from berth.kube.calls import Request
from berth.kube.client import ApiError, Client
from berth.kube.objects import Object, decode_object
from berth.kube.retry import persistently
from berth.kube.watch import Watch, start_watch
from candidate.core.delegates.anchor import Anchor


async def keep_anchor(client: Client, state: Anchor, ready: asyncio.Event) -> None:
    missing = asyncio.Event()

    def changed(anchor: Object) -> None:
        state.update(anchor)
        ready.set()

    def removed(uid: str, last: Object | None) -> None:
        state.remove()
        missing.set()

    selectors = {"fieldSelector": f"metadata.name={names.ANCHOR}"}
    path = kinds.ANCHOR.path()
    async with asyncio.TaskGroup() as tasks:
        await start_watch(
            tasks, Watch(client, path, decode_object, changed, removed, selectors=selectors)
        )
        while True:
            if not state.uid:
                await persistently("creating the Anchor", ApiError)(partial(_create, client))
            await missing.wait()
            missing.clear()


async def _create(client: Client) -> None:
    anchor = {"apiVersion": names.API_VERSION, "kind": "Anchor", "metadata": {"name": names.ANCHOR}}
    request = Request("POST", kinds.ANCHOR.path(), anchor)
    reply = await client.send(request)
    if not reply.ok and reply.code != 409:
        raise ApiError(request, reply)
