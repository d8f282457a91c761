"""Keeps one stream open to a target's candidate."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import grpc

from berth.api.kinds import TargetSpec
from berth.kube.client import Client
from berth.kube.retry import persistently
from berth.link import transport
from berth.link.transport import LimitError, Outbox, in_turns
from berth.link.v1 import link_pb2 as wire
from proxy.core.fleet import CONNECTING, Link, Target
from proxy.core.scheduler import ProxyScheduler
from proxy.credentials import CredentialsError, read_credentials

_INVENTORY_SECONDS = 60.0
_MAX_INVENTORY, _MAX_INVENTORY_BYTES = 200_000, 512 * 2**20
_MAX_WELCOME_BYTES = 2048
# Behind one Service, each dial reaches some replica. A standby says so, and another dial follows.
_REPLICA_TRIES = 5
# Enough to outlast a standby's wait for the lease.
_EAGER_TRIES = 60
_RETELL_SECONDS = 2.0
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
    _told_at: float = -math.inf

    async def run(self) -> None:
        what = f"the link to {self.target.key}"
        try:
            while True:
                await persistently(what, LinkError, eager_tries=_EAGER_TRIES)(self._try_link)
                await asyncio.sleep(0.1)
        finally:
            self.scheduler.link_failed(self.target, CONNECTING)

    async def _try_link(self) -> None:
        """Returns if a link was open and ended, so that the next try starts without backoff."""
        for _ in range(_REPLICA_TRIES):
            problem = await self._one_stream()
            if self.target.link or transport.STANDBY not in problem:
                break
        was_open = self.target.link is not None
        problem = f"no link to {self.spec.endpoint}: {problem[:500]}"
        # Each new problem has waiting pods and the status told anew.
        if was_open or time.monotonic() - self._told_at > _RETELL_SECONDS:
            self._told_at = -math.inf if was_open else time.monotonic()
            self.scheduler.link_failed(self.target, problem)
            self.changed()
        if not was_open:
            raise LinkError(problem)

    async def _one_stream(self) -> str:
        """Why it ended."""
        problem = "the candidate closed the stream"
        try:
            # Read anew for each stream, so that a mended Secret takes effect.
            secret = (self.secret_namespace, self.spec.credentials_secret)
            await self._stream(await read_credentials(self.client, *secret))
        except* grpc.aio.AioRpcError as group:
            error = group.exceptions[0]
            assert isinstance(error, grpc.aio.AioRpcError)
            problem = (
                f"{error.code().name}: {(error.details() or '').rpartition('last error: ')[2]}"
            )
        except* TimeoutError:
            problem = "the candidate did not answer in time"
        except* (CredentialsError, LimitError) as group:
            problem = str(group.exceptions[0])
        return problem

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
        inventory_bytes = 0
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(transport.HELLO_SECONDS) as deadline:
            async for batch in batches:
                async for messages in in_turns(batch.messages):
                    for message in messages:
                        kind = message.WhichOneof("kind")
                        if self.target.link:
                            self.scheduler.receive(self.target, message)
                            if kind == "capacity":
                                self.changed()
                        elif kind == "welcome" and not welcome:
                            welcome = _checked(message.welcome)
                            deadline.reschedule(loop.time() + _INVENTORY_SECONDS)
                        elif kind == "report":
                            inventory.append(message.report)
                        elif kind == "inventory_end" and welcome:
                            deadline.reschedule(None)
                            link = Link(welcome, outbox.send)
                            self.scheduler.link_opened(self.target, link, inventory)
                            inventory.clear()
                            self.changed()
                if inventory:
                    inventory_bytes += batch.ByteSize()
                    if len(inventory) > _MAX_INVENTORY or inventory_bytes > _MAX_INVENTORY_BYTES:
                        raise LimitError(f"its inventory exceeds {_MAX_INVENTORY} pods or 512 MiB")


def _checked(welcome: wire.Welcome) -> wire.Welcome:
    """A copy, since a part of a batch keeps the whole batch in memory."""
    if welcome.ByteSize() > _MAX_WELCOME_BYTES:
        raise LimitError("the names in its Welcome are too long")
    return wire.Welcome.FromString(welcome.SerializeToString())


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
