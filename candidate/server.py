"""The gRPC server: mutual TLS, and one session per stream."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from berth.errors import UserError
from berth.link import transport
from berth.link.transport import Outbox, OutboxFullError
from berth.link.v1 import link_pb2 as wire
from candidate.core.scheduler import CandidateScheduler
from candidate.core.session import EndCode, Session, StreamRefusedError

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[wire.ProxyBatch, wire.CandidateBatch]


def load_credentials(folder: Path) -> grpc.ServerCredentials:
    ca, certificate, key = (folder / name for name in transport.TLS_FILES)
    try:
        # gRPC would only say that it cannot bind.
        ssl.create_default_context(cafile=ca).load_cert_chain(certificate, key)
        pair = (key.read_bytes(), certificate.read_bytes())
        return grpc.ssl_server_credentials([pair], ca.read_bytes(), require_client_auth=True)
    except OSError as error:
        raise UserError(f"{folder}: needs a valid ca.crt, tls.crt and tls.key: {error}") from None


async def serve(
    scheduler: CandidateScheduler, address: str, credentials: grpc.ServerCredentials
) -> None:
    async def connect(batches: AsyncIterator[wire.ProxyBatch], context: Context) -> None:
        await _Stream(scheduler, context).run(batches)

    handler = grpc.stream_stream_rpc_method_handler(
        connect, wire.ProxyBatch.FromString, wire.CandidateBatch.SerializeToString
    )
    # Without the last option a second candidate could share the port unnoticed.
    server = grpc.aio.server(options=[*transport.OPTIONS, ("grpc.so_reuseport", 0)])
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(transport.SERVICE, {"Connect": handler})]
    )
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    try:
        server.add_secure_port(address, credentials)
    except RuntimeError:
        raise UserError(f"--listen: cannot listen on {address}") from None
    await server.start()
    log.info("listening on %s", address)
    try:
        await asyncio.Future()
    finally:
        await server.stop(None)


class _Stream:
    def __init__(self, scheduler: CandidateScheduler, context: Context) -> None:
        self._scheduler = scheduler
        self._context = context
        self._outbox: Outbox[wire.CandidateMessage] = Outbox(scheduler.pods_in_hand)
        self._ended: asyncio.Future[tuple[EndCode, str]] = asyncio.Future()

    async def run(self, batches: AsyncIterator[wire.ProxyBatch]) -> None:
        names = dict(self._context.auth_context()).get("x509_common_name", [b""])
        source = next(iter(names)).decode(errors="replace")
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(source, batches))
                tasks.create_task(self._write())
                tasks.create_task(self._outbox.guard())
                raise StreamRefusedError(*await self._ended)
        except* StreamRefusedError as group:
            error = group.exceptions[0]
            assert isinstance(error, StreamRefusedError)
            code, reason = grpc.StatusCode[error.code], str(error)
        except* (OutboxFullError, grpc.aio.InternalError) as group:
            code, reason = grpc.StatusCode.RESOURCE_EXHAUSTED, str(group.exceptions[0])
        await self._context.abort(code, reason)

    async def _read(self, source: str, batches: AsyncIterator[wire.ProxyBatch]) -> None:
        session: Session | None = None
        try:
            async with asyncio.timeout(transport.HELLO_SECONDS) as hello_deadline:
                async for batch in batches:
                    for message in batch.messages:
                        if session:
                            self._scheduler.receive(session, message)
                        else:
                            send = self._outbox.send
                            session = self._scheduler.open(source, message.hello, send, self._end)
                            hello_deadline.reschedule(None)
                    # The answers to a batch are a batch already, and the proxy's grace is running.
                    self._outbox.hurry()
        except TimeoutError:
            raise StreamRefusedError("FAILED_PRECONDITION", "no Hello came") from None
        finally:
            if session:
                self._scheduler.close(session)
        self._end("ABORTED", "the proxy closed the stream")

    async def _write(self) -> None:
        async for messages in self._outbox.batches():
            await self._context.write(wire.CandidateBatch(messages=messages))

    def _end(self, code: EndCode, reason: str) -> None:
        if not self._ended.done():
            self._ended.set_result((code, reason))
