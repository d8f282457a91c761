"""The gRPC server: mutual TLS, and who is calling."""

import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
from cryptography import x509
from grpc_health.v1 import health, health_pb2_grpc

from berth.errors import UserError
from berth.link import transport
from berth.link.v1 import link_pb2 as wire
from candidate.streams import Caller, Desk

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


@asynccontextmanager
async def listening(
    desk: Desk, address: str, credentials: grpc.ServerCredentials
) -> AsyncIterator[None]:
    async def connect(batches: AsyncIterator[wire.ProxyBatch], context: Context) -> None:
        code, reason = await desk.attend(_caller(context), batches, context.write)
        await context.abort(grpc.StatusCode[code], reason)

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
        yield
    finally:
        await server.stop(None)


def _caller(context: Context) -> Caller:
    auth = {key: next(iter(values)) for key, values in context.auth_context().items()}
    expires = x509.load_pem_x509_certificate(auth["x509_pem_cert"]).not_valid_after_utc
    return Caller(auth.get("x509_common_name", b"").decode(errors="replace"), expires.timestamp())
