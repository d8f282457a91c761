"""Creating objects and waiting for them, for the sandbox, the demo and the benchmark."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Container, Iterable

from berth.errors import UserError
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Json

_CALLERS = 32


def collection_of(manifest: Json) -> str:
    plural = re.sub("y$", "ie", re.sub("s$", "se", manifest["kind"].lower())) + "s"
    namespace = manifest["metadata"].get("namespace", "")
    return resource_path(plural, namespace, group_version=manifest["apiVersion"])


async def create_all(client: Client, manifests: Iterable[Json], *, exist_ok: bool = False) -> None:
    requests = (Request("POST", collection_of(manifest), manifest) for manifest in manifests)
    await call_all(client, requests, (409,) if exist_ok else ())


async def call_all(
    client: Client, requests: Iterable[Request], harmless_codes: Container[int] = ()
) -> None:
    """Several at a time, started in order."""
    remaining = iter(requests)

    async def call() -> None:
        for request in remaining:
            reply = await client.send(request)
            if not reply.ok and reply.code not in harmless_codes:
                raise ApiError(request, reply)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(_CALLERS):
            tasks.create_task(call())


async def until(what: str, check: Callable[[], Awaitable[object]], seconds: float = 120) -> None:
    try:
        async with asyncio.timeout(seconds):
            while True:
                if await check():
                    return
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise UserError(f"gave up waiting for {what} after {seconds:g}s") from None
