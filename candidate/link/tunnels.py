"""Joins a source's tunnel to a request of the candidate's own to its API server."""

import asyncio
import logging
import secrets
from base64 import b64encode
from contextlib import closing, nullcontext, suppress

import h11

from berth.kube.calls import Reply
from berth.kube.client import Client
from berth.link import transport, tunnel
from berth.link.credentials import SecretName
from berth.link.pipes import TUNNEL_IN, Ending
from berth.link.tunnel import TunnelPipe
from berth.link.tunnel_terms import CARRIERS, LOG, SPDY, TunnelError, checked_query, success
from berth.link.v1 import link_pb2 as wire
from berth.net import http1
from berth.tasks import race
from candidate.core.delegates.manifest import Identity
from candidate.core.scheduler import CandidateScheduler
from candidate.link.streams import Desk

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 1.0
_MAX_ERROR_BYTES = 16 * 2**10


class Tunnels:
    def __init__(self, client: Client, desk: Desk) -> None:
        self._client = client
        self._desk = desk
        self._places = tunnel.Places()
        self._pace = tunnel.Pace(lambda: core.pods_in_hand() if (core := desk.leader()) else 0)

    async def attend(self, source: str, pipe: TunnelPipe) -> Ending:
        """For a proxy that has dialed. `source` is the authenticated name."""
        try:
            with self._places.one_for(source):
                async with asyncio.timeout(transport.HELLO_SECONDS):
                    first = await tunnel.receive(pipe)
                await self._serve(source, first.request, pipe)
        except TimeoutError:
            return Ending("DEADLINE_EXCEEDED", "no request came")
        except TunnelError as error:
            return Ending("RESOURCE_EXHAUSTED" if error.status == 429 else "ABORTED", str(error))
        return Ending("ABORTED", "the tunnel has ended")

    async def answer(self, source: str, endpoint: str, secret: SecretName, ticket: bytes) -> None:
        """For a proxy that cannot dial, and has sent a summons."""
        first = wire.TunnelFrame(ticket=ticket)
        try:
            async with tunnel.dial(self._client, endpoint, secret, TUNNEL_IN, first) as (pipe, got):
                try:
                    with self._places.one_for(source):
                        await self._serve(source, got.request, pipe)
                except TunnelError as error:
                    await _refuse(pipe, error)
        except TunnelError as error:
            log.warning("no tunnel to source %r: %s", source, error)
        # As gRPC does for `attend`: no tunnel may end the scheduler.
        except Exception:
            log.exception("a tunnel to source %r failed", source)

    async def _serve(self, source: str, request: wire.TunnelRequest, pipe: TunnelPipe) -> None:
        try:
            query = checked_query(request)
            if not (core := self._desk.leader()):
                raise TunnelError(503, "its candidate has just stopped leading; try again")
            identity = core.access.admit(source, request)
            api, protocol = await self._ask(identity, request, query)
        except TunnelError as error:
            return await _refuse(pipe, error)
        log.info("opened a stream for %s", request.subresource, extra=identity.log_keys)
        with closing(api), suppress(TunnelError, *http1.FAULTS):
            response = wire.TunnelResponse(status=success(request), protocol=protocol)
            await tunnel.write(pipe, wire.TunnelFrame(response=response))
            upgraded = request.subresource != LOG
            await race(
                self._download(api, upgraded, pipe),
                self._upload(pipe, api) if upgraded else tunnel.receive(pipe),
                self._while_allowed(core, identity, request.subresource),
            )

    async def _ask(
        self, identity: Identity, request: wire.TunnelRequest, query: str
    ) -> tuple[http1.Exchange, str]:
        """The connection and the agreed protocol. After any other answer it is closed unused."""
        method = "POST" if request.upgrade == SPDY else "GET"
        target = f"{identity.path}/{request.subresource}?{query}"
        try:
            async with asyncio.timeout(tunnel.ANSWER_SECONDS):
                api = await self._client.begin(method, target, _upgrade_headers(request))
                try:
                    return api, await _agreement(api, request)
                except BaseException:
                    api.close()
                    raise
        except http1.FAULTS as error:
            cause = str(error) or "timed out"
            raise TunnelError(502, f"no answer from its API server: {cause}") from None

    async def _download(self, api: http1.Exchange, upgraded: bool, pipe: TunnelPipe) -> None:
        # A ping to a server that has finished brings a reset. All that came before it still counts.
        with suppress(ConnectionError) if upgraded else nullcontext():
            await self._pace.send(api.read if upgraded else api.read_body, pipe)
        await tunnel.write(pipe, wire.TunnelFrame(end=True))
        # The proxy hangs up once its reader has taken it all, however slowly.
        await asyncio.Future()

    async def _upload(self, pipe: TunnelPipe, api: http1.Exchange) -> None:
        async def take(data: bytes) -> None:
            # A command may end without reading its input, and its output still counts.
            with suppress(OSError):
                await api.write(data)

        await self._pace.deliver(pipe, take)

    async def _while_allowed(self, core: CandidateScheduler, of: Identity, kind: str) -> None:
        while self._desk.leader() is core:
            core.access.check(of, kind)
            await asyncio.sleep(_RECHECK_SECONDS)


def _upgrade_headers(request: wire.TunnelRequest) -> list[tuple[str, str]]:
    if not (carrier := CARRIERS.get(request.upgrade)):
        return []
    headers = [("Connection", "Upgrade"), ("Upgrade", carrier.upgrade)]
    if request.upgrade == SPDY:
        offered = [(carrier.protocols, protocol) for protocol in request.protocols]
        return [*headers, ("Content-Length", "0"), *offered]
    if request.protocols:
        headers.append((carrier.protocols, ", ".join(request.protocols)))
    key = b64encode(secrets.token_bytes(16)).decode()
    return [*headers, ("Sec-WebSocket-Version", "13"), ("Sec-WebSocket-Key", key)]


async def _agreement(api: http1.Exchange, request: wire.TunnelRequest) -> str:
    head = await api.next_event()
    if isinstance(head, h11.Response | h11.InformationalResponse):
        if head.status_code == success(request):
            carrier = CARRIERS.get(request.upgrade)
            name = carrier.protocols.lower().encode() if carrier else b""
            return dict(head.headers).get(name, b"").decode(errors="replace")
        if isinstance(head, h11.Response):
            body = b""
            while len(body) < _MAX_ERROR_BYTES and (part := await api.read_body()):
                body += part
            raise TunnelError(head.status_code, Reply(head.status_code, body).message)
    raise TunnelError(502, "its API server gave an unexpected answer")


async def _refuse(pipe: TunnelPipe, error: TunnelError) -> None:
    # A status that means success, for the wrong subresource, must not look like one.
    status = error.status if error.status >= 400 else 502
    response = wire.TunnelResponse(status=status, reason=str(error)[: tunnel.MAX_REASON])
    with suppress(TunnelError, TimeoutError):
        async with asyncio.timeout(transport.HELLO_SECONDS):
            await tunnel.write(pipe, wire.TunnelFrame(response=response))
            # Until the proxy hangs up, or closing could drop the response.
            await tunnel.receive(pipe)
