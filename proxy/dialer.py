"""Keeps one stream open to a target's candidate."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import grpc

from berth.api.kinds import TargetSpec
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.retry import persistently
from berth.link import transport
from berth.link.transport import Outbox, OutboxFullError
from berth.link.v1 import link_pb2 as wire
from proxy.core.fleet import CONNECTING, Link, Target
from proxy.core.scheduler import ProxyScheduler

_INVENTORY_SECONDS = 60.0
_MAX_INVENTORY = 200_000
_Call = grpc.aio.StreamStreamCall[Any, wire.CandidateBatch]


class LinkError(Exception):
    """Its text goes into the Target's status, and to waiting pods."""


@dataclass
class Dialer:
    client: Client
    scheduler: ProxyScheduler
    target: Target
    spec: TargetSpec
    secret_namespace: str
    hello: wire.Hello
    # Called when the Target's status may have changed.
    changed: Callable[[], None]

    async def run(self) -> None:
        try:
            while True:
                await persistently(f"the link to {self.target.key}", LinkError)(self._try_link)
                await asyncio.sleep(0.1)
        finally:
            self.scheduler.link_failed(self.target, CONNECTING)

    async def _try_link(self) -> None:
        """Returns if a link was open and ended, so that the next try starts without backoff."""
        try:
            await self._stream(await self._credentials())
        except* grpc.aio.AioRpcError as group:
            error = group.exceptions[0]
            assert isinstance(error, grpc.aio.AioRpcError)
            problem = (
                f"{error.code().name}: {(error.details() or '').rpartition('last error: ')[2]}"
            )
        except* TimeoutError:
            problem = "the candidate sent no inventory in time"
        except* (LinkError, OutboxFullError) as group:
            problem = str(group.exceptions[0])
        else:
            problem = "the candidate closed the stream"
        was_open = self.target.link is not None
        problem = f"no link to {self.spec.endpoint}: {problem[:500]}"
        self.scheduler.link_failed(self.target, problem)
        self.changed()
        if not was_open:
            raise LinkError(problem)

    async def _credentials(self) -> grpc.ChannelCredentials:
        """Read anew for each stream, so that a mended Secret takes effect."""
        name = self.spec.credentials_secret
        title = f"Secret {self.secret_namespace}/{name}"
        path = resource_path("secrets", self.secret_namespace, name)
        try:
            data = (await self.client.call(Request("GET", path))).get("data", {})
        except ApiError as error:
            raise LinkError(f"{title}: {error.reply.message}") from None
        if missing := [key for key in transport.TLS_FILES if not data.get(key)]:
            raise LinkError(f"{title} has no {', '.join(missing)}")
        ca, certificate, key = (base64.b64decode(data[key]) for key in transport.TLS_FILES)
        return grpc.ssl_channel_credentials(ca, key, certificate)

    async def _stream(self, credentials: grpc.ChannelCredentials) -> None:
        outbox: Outbox[wire.ProxyMessage] = Outbox(self.scheduler.pods_in_hand)
        outbox.send(wire.ProxyMessage(hello=self.hello))
        # A pool of its own, or a new channel would inherit the last one's backoff.
        options = [*transport.OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        address = f"dns:///{self.spec.endpoint}"
        async with (
            grpc.aio.secure_channel(address, credentials, options) as channel,
            asyncio.TaskGroup() as tasks,
        ):
            call: _Call = channel.stream_stream(
                transport.CONNECT, wire.ProxyBatch.SerializeToString, wire.CandidateBatch.FromString
            )()
            helpers = tasks.create_task(_write(outbox, call)), tasks.create_task(outbox.guard())
            await self._read(aiter(call), outbox)
            for helper in helpers:
                helper.cancel()

    async def _read(
        self, batches: AsyncIterator[wire.CandidateBatch], outbox: Outbox[wire.ProxyMessage]
    ) -> None:
        welcome = None
        inventory: list[wire.Report] = []
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(transport.HELLO_SECONDS) as deadline:
            async for batch in batches:
                for message in batch.messages:
                    kind = message.WhichOneof("kind")
                    if self.target.link:
                        self.scheduler.receive(self.target, message)
                        if kind == "capacity":
                            self.changed()
                    elif kind == "welcome" and not welcome:
                        welcome = wire.Welcome.FromString(message.welcome.SerializeToString())
                        deadline.reschedule(loop.time() + _INVENTORY_SECONDS)
                    elif kind == "report":
                        inventory.append(message.report)
                        if len(inventory) > _MAX_INVENTORY:
                            raise LinkError(f"more than {_MAX_INVENTORY} delegates are there")
                    elif kind == "inventory_end" and welcome:
                        deadline.reschedule(None)
                        self.scheduler.link_opened(
                            self.target, Link(welcome, outbox.send), inventory
                        )
                        inventory.clear()
                        self.changed()


async def _write(
    outbox: Outbox[wire.ProxyMessage],
    call: _Call,
) -> None:
    try:
        async for messages in outbox.batches():
            await call.write(wire.ProxyBatch(messages=messages))
    except (asyncio.InvalidStateError, grpc.aio.AioRpcError):
        # The stream has ended, and the reader gets the reason.
        return
