"""A Target's certificate, checked first, since gRPC would only say that the handshake failed."""

import base64
from datetime import UTC, datetime

import grpc
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.link.transport import CA_FILE, CERTIFICATE_FILE, KEY_FILE, TLS_FILES


class CredentialsError(Exception):
    pass


async def read_credentials(client: Client, namespace: str, name: str) -> grpc.ChannelCredentials:
    title = f"Secret {namespace}/{name}"
    try:
        secret = await client.call(Request("GET", resource_path("secrets", namespace, name)))
    except ApiError as error:
        raise CredentialsError(f"{title}: {error.reply.message}") from None
    data = secret.get("data", {})
    if missing := [key for key in TLS_FILES if not data.get(key)]:
        raise CredentialsError(f"{title} has no {', '.join(missing)}")
    ca, certificate, key = (base64.b64decode(data[key]) for key in TLS_FILES)
    if problem := _problem(ca, certificate, key):
        raise CredentialsError(f"{title}: {problem}")
    return grpc.ssl_channel_credentials(ca, key, certificate)


def _problem(ca: bytes, certificate: bytes, key: bytes) -> str:
    file = CA_FILE
    try:
        x509.load_pem_x509_certificates(ca)
        file = CERTIFICATE_FILE
        own = x509.load_pem_x509_certificate(certificate)
        file = KEY_FILE
        public_key = load_pem_private_key(key, None).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return f"{file} is not valid, unencrypted PEM"
    if own.not_valid_after_utc < datetime.now(UTC):
        return f"{CERTIFICATE_FILE} expired on {own.not_valid_after_utc:%Y-%m-%d %H:%M} UTC"
    return "" if own.public_key() == public_key else f"{KEY_FILE} is not {CERTIFICATE_FILE}'s key"
