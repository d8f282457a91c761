"""The side of a link that dials: keeps one connection open, and its certificate fresh."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import grpc

from berth.errors import first_of
from berth.kube.client import Client
from berth.kube.retry import persistently
from berth.link import transport
from berth.link.credentials import CredentialsError, SecretName, credentials_in
from berth.link.pipes import In, Method, Out, Pipe
from berth.link.renewal import keep_renewed
from berth.net.pki import Credentials

# Behind one Service, each dial reaches some replica. A standby says so, and another dial follows.
_REPLICA_TRIES = 5
# Enough to outlast a standby's wait for the lease.
_EAGER_TRIES = 60
_RETELL_SECONDS = 2.0
# A pool of its own, or a new channel would inherit the last one's backoff.
_OPTIONS = [*transport.OPTIONS, ("grpc.use_local_subchannel_pool", 1)]


class LinkError(Exception):
    pass


@dataclass
class Connection:
    """All of its streams reach the same replica."""

    channel: grpc.aio.Channel
    # The session sets this once the two sides have accepted each other.
    opened: asyncio.Event

    def open(self, method: Method[Out, In]) -> Pipe[In, Out]:
        call = self.channel.stream_stream(
            method.path, method.from_dialer.SerializeToString, method.from_listener.FromString
        )()

        async def write(message: Out) -> None:
            # The stream has ended, and the reader gets the reason.
            with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                await call.write(message)

        return Pipe(aiter(call), write)


@dataclass
class Dialer:
    client: Client
    # For logs.
    peer: str
    endpoint: str
    secret: SecretName
    # Runs one session, and returns why it ended.
    attend: Callable[[Connection], Awaitable[str]]
    # Told at once when an open link ends, and of failed dials at most every 2 s.
    failed: Callable[[str], None]
    _told_at: float = field(default=-math.inf, init=False)

    async def run(self) -> None:
        what = f"the link to {self.peer}"
        while True:
            await persistently(what, LinkError, eager_tries=_EAGER_TRIES)(self._try_link)
            await asyncio.sleep(0.1)

    async def _try_link(self) -> None:
        """Returns if a link was open and ended, so that the next try starts without backoff."""
        opened = asyncio.Event()
        for _ in range(_REPLICA_TRIES):
            problem = await self._one_connection(opened)
            if opened.is_set() or transport.STANDBY not in problem:
                break
        problem = f"no link to {self.endpoint}: {problem[:500]}"
        if opened.is_set() or time.monotonic() - self._told_at > _RETELL_SECONDS:
            self._told_at = -math.inf if opened.is_set() else time.monotonic()
            self.failed(problem)
        if not opened.is_set():
            raise LinkError(problem)

    async def _one_connection(self, opened: asyncio.Event) -> str:
        """Why it ended."""
        try:
            async with (
                await self._open_channel() as channel,
                asyncio.TaskGroup() as tasks,
            ):
                connection = Connection(channel, opened)
                renewing = tasks.create_task(self._renew(connection))
                problem = await self.attend(connection)
                renewing.cancel()
        except* grpc.aio.AioRpcError as group:
            error = first_of(group)
            assert isinstance(error, grpc.aio.AioRpcError)
            problem = describe(error)
        except* CredentialsError as group:
            problem = str(first_of(group))
        return problem

    async def _open_channel(self) -> grpc.aio.Channel:
        return await open_channel(self.client, self.endpoint, self.secret)

    async def _renew(self, connection: Connection) -> None:
        await connection.opened.wait()
        await keep_renewed(self.client, self.secret, connection.channel)


async def open_channel(
    client: Client, endpoint: str, secret: SecretName, options: Sequence[tuple[str, int]] = ()
) -> grpc.aio.Channel:
    """Reads the Secret anew each time, so that mending it takes effect. Raises CredentialsError."""
    return channel_to(endpoint, credentials_in(secret, (await secret.read(client)).data), options)


def channel_to(
    endpoint: str, own: Credentials, options: Sequence[tuple[str, int | str]]
) -> grpc.aio.Channel:
    tls = grpc.ssl_channel_credentials(own.ca, own.key, own.certificate)
    return grpc.aio.secure_channel(f"dns:///{endpoint}", tls, [*_OPTIONS, *options])


def describe(error: grpc.aio.AioRpcError) -> str:
    code, cause = f"{error.code().name}: ", (error.details() or "").rpartition("last error: ")[2]
    return code + cause.removeprefix(code)
