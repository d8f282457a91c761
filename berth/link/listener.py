"""The side of a link that is dialed: mutual TLS, who is calling, and renewal."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NoReturn, Protocol

import grpc
from cryptography import x509
from grpc_health.v1 import health, health_pb2_grpc

from berth.errors import UserError
from berth.link import transport
from berth.link.credentials import Trust
from berth.link.identity import Identity
from berth.link.pipes import RENEW, Ending, Method, Pipe
from berth.link.v1 import link_pb2 as wire
from berth.net import pki

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 2.0
_MAX_REQUEST_BYTES = 8192
_Context = grpc.aio.ServicerContext[Any, Any]
# Gets the common name of the caller's certificate.
Handler = Callable[[str, Pipe[Any, Any]], Coroutine[Any, Any, Ending]]


class Gate(Protocol):
    def roots(self) -> bytes:
        """The CAs that may pass the handshake. Called from gRPC's thread."""

    def trust_for(self, name: str) -> Trust | Ending:
        """What must have signed a certificate of this name, or why it may not call now."""


@dataclass
class _Caller:
    """One connection. A renewal replaces its certificate, so its streams outlive the old one."""

    name: str
    chain: list[x509.Certificate]
    streams: int = 0
    # The CAs that the chain was last found to descend from, to spare checking signatures again.
    verified_by: bytes | None = None


class Listener:
    def __init__(
        self,
        identity: Identity,
        gate: Gate,
        handlers: Mapping[Method[Any, Any], Handler],
        second: Identity | None = None,
    ) -> None:
        """`second` is shown to the callers that ask for its host by name."""
        self._second = second
        self._identity = identity
        self._gate = gate
        self._handlers = handlers
        self._callers: dict[tuple[str, bytes], _Caller] = {}
        # gRPC needs a certificate before there is one. Nobody trusts this, and it trusts nobody.
        self._stand_in = pki.Authority.create("unlinked").issue("unlinked", hosts=["berth.invalid"])
        self._served = [self._stand_in]

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[None]:
        handlers = {
            method.name: grpc.stream_stream_rpc_method_handler(
                partial(self._stream, handler),
                method.from_dialer.FromString,
                method.from_listener.SerializeToString,
            )
            for method, handler in self._handlers.items()
        }
        handlers[RENEW.name] = grpc.unary_unary_rpc_method_handler(
            self._renew, wire.RenewRequest.FromString, wire.RenewResponse.SerializeToString
        )
        # Without the last option a second daemon could share the port unnoticed.
        server = grpc.aio.server(options=[*transport.OPTIONS, ("grpc.so_reuseport", 0)])
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(transport.SERVICE, handlers)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
        tls = grpc.dynamic_ssl_server_credentials(_tls(self._served), self._changed_tls, True)
        try:
            server.add_secure_port(address, tls)
        except RuntimeError:
            raise UserError(f"--listen: cannot listen on {address}") from None
        await server.start()
        log.info("listening on %s", address)
        try:
            yield
        finally:
            await server.stop(None)

    def _changed_tls(self) -> Any:
        """gRPC asks before each handshake."""
        own = self._identity.own or self._stand_in
        current = [own._replace(ca=self._gate.roots() or self._stand_in.ca)]
        if second := self._second and self._second.own:
            current.append(second)
        if current == self._served:
            return None
        self._served = current
        return _tls(current)

    async def _stream(
        self, handler: Handler, incoming: AsyncIterator[Any], context: _Context
    ) -> None:
        key, caller = self._caller(context)
        if isinstance(refusal := self._check(caller), Ending):
            await _abort(context, refusal)
        self._callers[key] = caller
        caller.streams += 1
        try:
            # If a cancelled first write had the headers, gRPC would send them again, and fail.
            with suppress(grpc.aio.InternalError):
                await context.send_initial_metadata(())
            async with asyncio.TaskGroup() as tasks:
                work = handler(caller.name, Pipe(incoming, partial(_write, context)))
                rivals = tasks.create_task(work), tasks.create_task(self._until_refused(caller))
                ending = await next(asyncio.as_completed(rivals))
                for task in rivals:
                    task.cancel()
        finally:
            caller.streams -= 1
            if not caller.streams:
                del self._callers[key]
        await _abort(context, ending)

    async def _renew(self, request: wire.RenewRequest, context: _Context) -> wire.RenewResponse:
        _, caller = self._caller(context)
        if isinstance(trust := self._check(caller), Ending):
            await _abort(context, trust)
        if not trust.authority:
            await _abort(context, Ending("FAILED_PRECONDITION", f"{trust.title} has no ca.key"))
        try:
            asked = request.certificate_request[:_MAX_REQUEST_BYTES]
            certificate = trust.authority.certify_client(caller.name, asked, trust.validity)
        except ValueError as error:
            await _abort(context, Ending("INVALID_ARGUMENT", str(error)))
        caller.chain, caller.verified_by = pki.read_certificates(certificate), None
        log.info("renewed the certificate of %r until %s", caller.name, pki.expiry(certificate))
        own = self._identity.own
        ca = own.ca if own and self._identity.self_issued else b""
        return wire.RenewResponse(certificate=certificate, ca=ca)

    def _caller(self, context: _Context) -> tuple[tuple[str, bytes], _Caller]:
        auth = {key: next(iter(values)) for key, values in context.auth_context().items()}
        key = context.peer(), auth["x509_pem_cert"]
        name = auth.get("x509_common_name", b"").decode(errors="replace")
        chain = pki.read_certificates(key[1] + auth.get("x509_pem_cert_chain", b""))
        return key, self._callers.get(key) or _Caller(name, chain)

    def _check(self, caller: _Caller) -> Trust | Ending:
        """The handshake may be long past, and showed only that one of the roots had signed."""
        if caller.chain[0].not_valid_after_utc < datetime.now(UTC):
            return Ending("UNAUTHENTICATED", "the caller's certificate has expired")
        trust = self._gate.trust_for(caller.name)
        if isinstance(trust, Trust) and trust.ca != caller.verified_by:
            if not pki.descends_from(trust.ca, caller.chain):
                return distrusted(caller.name)
            caller.verified_by = trust.ca
        return trust

    async def _until_refused(self, caller: _Caller) -> Ending:
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            if isinstance(refusal := self._check(caller), Ending):
                return refusal


def distrusted(name: str) -> Ending:
    return Ending("UNAUTHENTICATED", f"no CA that is trusted for {name!r} signed the certificate")


def _tls(served: list[pki.Credentials]) -> Any:
    pairs = [(own.key, own.certificate) for own in served]
    return grpc.ssl_server_certificate_configuration(pairs, served[0].ca)


async def _write(context: _Context, message: object) -> None:
    try:
        await context.write(message)
    except grpc.aio.InternalError as error:
        raise transport.LimitError(str(error)) from None


async def _abort(context: _Context, ending: Ending) -> NoReturn:
    await context.abort(grpc.StatusCode[ending.code], ending.reason)
