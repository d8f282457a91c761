"""Opens a tunnel to a target's candidate, whichever side dials."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from berth.kube.client import Client
from berth.link import transport, tunnel
from berth.link.credentials import SecretName
from berth.link.pipes import TUNNEL, Ending
from berth.link.tunnel import TunnelPipe
from berth.link.tunnel_terms import TunnelError
from berth.link.v1 import link_pb2 as wire
from berth.tasks import race
from proxy.core.targets.fleet import Link, Target

Use = Callable[[TunnelPipe, wire.TunnelResponse], Coroutine[Any, Any, None]]


@dataclass
class _Summons:
    pipe: asyncio.Future[TunnelPipe] = field(default_factory=asyncio.Future)
    # Set by whichever end is done first.
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Tunnels:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._places = tunnel.Places()
        # By target and ticket.
        self._summoned: dict[tuple[str, bytes], _Summons] = {}

    async def run(self, target: Target, request: wire.TunnelRequest, use: Use) -> None:
        """Raises TunnelError."""
        link, spec = target.link, target.spec
        if not link or not spec:
            raise TunnelError(503, target.problem)
        if not link.welcome.tunnels:
            raise TunnelError(501, "its candidate is too old for logs and exec; upgrade it")
        request.session = link.welcome.session
        first = wire.TunnelFrame(request=request)
        with self._places.one_for(target.key):
            if spec.dials_in:
                return await self._summon(target.key, link, first, use)
            secret = SecretName(target.namespace or self._namespace, spec.credentials_secret)
            async with tunnel.dial(self._client, spec.endpoint, secret, TUNNEL, first) as (p, got):
                await use(p, got.response)

    async def attend(self, target: str, pipe: TunnelPipe) -> Ending:
        """For a candidate that has dialed. `target` is the authenticated name."""
        try:
            async with asyncio.timeout(transport.HELLO_SECONDS):
                ticket = (await tunnel.receive(pipe)).ticket
        except (TimeoutError, TunnelError):
            ticket = b""
        if not (summons := self._summoned.pop((target, ticket), None)) or summons.pipe.done():
            return Ending("NOT_FOUND", "nobody waits for this tunnel")
        summons.pipe.set_result(pipe)
        try:
            await summons.over.wait()
        finally:
            summons.over.set()
        return Ending("ABORTED", "the tunnel has ended")

    async def _summon(self, target: str, link: Link, first: wire.TunnelFrame, use: Use) -> None:
        ticket, summons = secrets.token_bytes(16), _Summons()

        async def converse() -> None:
            try:
                async with asyncio.timeout(tunnel.OPEN_SECONDS):
                    pipe = await summons.pipe
                    await tunnel.write(pipe, first)
                    answer = await tunnel.receive(pipe)
            except TimeoutError:
                raise TunnelError(504, "its candidate did not open the tunnel in time") from None
            await use(pipe, answer.response)

        async def hung_up() -> None:
            await summons.over.wait()
            raise TunnelError(502, "its candidate closed the tunnel")

        self._summoned[target, ticket] = summons
        link.send(wire.ProxyMessage(summons=ticket))
        try:
            await race(converse(), hung_up())
        finally:
            self._summoned.pop((target, ticket), None)
            summons.over.set()
