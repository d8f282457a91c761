"""Certificates in Secrets and folders. They are checked first, since gRPC would only say that the
handshake failed."""

import base64
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from berth.api.names import RENEW
from berth.errors import UserError
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Meta
from berth.net import pki
from berth.net.pki import CA_FILE, CERTIFICATE_FILE, KEY_FILE, TLS_FILES
from berth.settings.durations import parse_duration

# Beside TLS_FILES, on the side that listens.
CA_KEY_FILE, HOSTS_FILE, VALIDITY_FILE = "ca.key", "hosts", "validity"
VALIDITY = timedelta(days=90)
_SHORTEST_VALIDITY = timedelta(seconds=10)
_MAX_CA_BYTES = 2**19

Files = Mapping[str, bytes]


class CredentialsError(UserError):
    pass


class Secret(msgspec.Struct, frozen=True):
    metadata: Meta = Meta()
    data: dict[str, bytes] = {}


decode_secret = msgspec.json.Decoder(Secret).decode


class SecretName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"Secret {self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return resource_path("secrets", *self)

    async def read(self, client: Client) -> Secret:
        request = Request("GET", self.path)
        reply = await client.send(request)
        if not reply.ok:
            raise CredentialsError(f"{self}: {reply.message}") from ApiError(request, reply)
        return decode_secret(reply.body)


def renews(annotations: Mapping[str, str]) -> bool:
    """Whether Berth may write the Secret that has these."""
    return annotations.get(RENEW, "").strip().lower() == "true"


def encode(files: Files) -> dict[str, str]:
    """As a Secret's `data`."""
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


@dataclass(frozen=True)
class Trust:
    """Which callers a listener believes, and how it renews their certificates."""

    # Names the Secret or folder.
    title: str
    ca: bytes
    # None where the certificates are someone else's to renew.
    authority: pki.Authority | None
    validity: timedelta


def trust_in(title: object, files: Files) -> Trust:
    ca, authority, validity = _ca_in(title, files), None, VALIDITY
    if key := files.get(CA_KEY_FILE):
        with blaming(title, f"{CA_FILE} and {CA_KEY_FILE}"):
            authority = pki.Authority.load(ca, pki.plain(key))
            _check_date(ca)
    if text := files.get(VALIDITY_FILE):
        with blaming(title, VALIDITY_FILE):
            validity = parse_validity(text.decode("utf-8-sig"))
    return Trust(str(title), ca, authority, validity)


def credentials_in(title: object, files: Files) -> pki.Credentials:
    if missing := [name for name in TLS_FILES if not files.get(name)]:
        raise CredentialsError(f"{title} has no {', '.join(missing)}")
    certificate, key = pki.plain(files[CERTIFICATE_FILE]), pki.plain(files[KEY_FILE])
    with blaming(title, CERTIFICATE_FILE):
        _check_date(certificate)
    with blaming(title, KEY_FILE):
        pki.check_pair(certificate, key)
    return pki.Credentials(_ca_in(title, files), certificate, key)


def hosts_in(files: Files) -> list[str]:
    """The names and addresses by which a listener is dialed."""
    text = files.get(HOSTS_FILE, b"").decode("utf-8-sig", errors="replace")
    return text.lower().replace(",", " ").split()


def parse_validity(text: str) -> timedelta:
    validity = timedelta(seconds=parse_duration(text, longest=(10 * pki.YEAR).total_seconds()))
    if validity < _SHORTEST_VALIDITY:
        raise ValueError(f"{text.strip()!r} is less than 10s")
    return validity


@contextmanager
def blaming(title: object, file: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CredentialsError(f"{title}: {file}: {error}") from None


def _ca_in(title: object, files: Files) -> bytes:
    if not files.get(CA_FILE):
        raise CredentialsError(f"{title} has no {CA_FILE}")
    with blaming(title, CA_FILE):
        if len(files[CA_FILE]) > _MAX_CA_BYTES:
            raise ValueError("it is larger than 512 KiB")
        # Written anew, since one Target's stray text would spoil the bundle of all Targets.
        ca = pki.bundle(pki.read_certificates(files[CA_FILE]))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca.decode())
        except ssl.SSLError:
            raise ValueError("TLS cannot use it") from None
    return ca


def _check_date(certificate: bytes) -> None:
    if (expires := pki.expiry(certificate)) < datetime.now(UTC):
        raise ValueError(f"the certificate expired on {expires:%Y-%m-%d %H:%M} UTC")
