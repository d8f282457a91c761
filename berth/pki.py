"""A small certificate authority."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from berth.link.transport import TLS_FILES

YEAR = timedelta(days=365)
# A certificate is valid from this long ago, for peers whose clocks are behind.
BACKDATING = timedelta(minutes=5)

_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


class Credentials(NamedTuple):
    """PEM, in the order of TLS_FILES."""

    ca: bytes
    certificate: bytes
    key: bytes

    def write(self, folder: Path) -> Path:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, content in zip(TLS_FILES, self, strict=True):
            (folder / name).write_bytes(content)
        return folder


@dataclass(frozen=True, repr=False)
class Authority:
    """`create` or `load` one. To store it, keep its two fields."""

    # PEM.
    certificate: bytes
    key: bytes

    @classmethod
    def create(
        cls, name: str, validity: timedelta = 10 * YEAR, now: datetime | None = None
    ) -> "Authority":
        key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        extensions = [x509.BasicConstraints(True, 0), usage]
        return cls(_sign(name, key, extensions, None, key, validity, now), _pem(key))

    @classmethod
    def load(cls, certificate: bytes, key: bytes) -> "Authority":
        """Raises ValueError with the cause, which never quotes the key."""
        parsed = read_certificate(certificate)
        if not any(
            isinstance(extension.value, x509.BasicConstraints) and extension.value.ca
            for extension in parsed.extensions
        ):
            raise ValueError("the certificate is not a CA's")
        check_pair(certificate, key)
        return cls(certificate, key)

    def issue(
        self,
        name: str,
        *,
        hosts: Sequence[str] = (),
        client: bool = False,
        validity: timedelta = YEAR,
        now: datetime | None = None,
    ) -> Credentials:
        """With `hosts`, which are DNS names or IP addresses, it is a server's certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH] if client else []
        extensions: list[x509.ExtensionType] = [x509.BasicConstraints(False, None)]
        if hosts:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            extensions.append(x509.SubjectAlternativeName(map(_alternative_name, hosts)))
        extensions.append(x509.ExtendedKeyUsage(purposes))
        issuer = read_certificate(self.certificate)
        signed = _sign(name, key, extensions, issuer, _read_key(self.key), validity, now)
        return Credentials(self.certificate, signed, _pem(key))


def read_certificate(pem: bytes) -> x509.Certificate:
    """The first one, or ValueError."""
    try:
        return x509.load_pem_x509_certificate(pem)
    except ValueError:
        raise ValueError("the certificate is not PEM") from None


def check_pair(certificate: bytes, key: bytes) -> None:
    if read_certificate(certificate).public_key() != _read_key(key).public_key():
        raise ValueError("the key does not belong to the certificate")


def names_host(certificate: x509.Certificate, host: str) -> bool:
    """Whether it was issued for exactly this DNS name or IP address."""
    return any(
        isinstance(extension.value, x509.SubjectAlternativeName)
        and _alternative_name(host) in extension.value
        for extension in certificate.extensions
    )


def _read_key(pem: bytes) -> _Key:
    try:
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("the key is not PEM without a password") from None
    if not isinstance(key, _Key):
        raise ValueError("the key is neither RSA nor ECDSA")
    return key


def _pem(key: _Key) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _sign(
    name: str,
    key: _Key,
    extensions: Sequence[x509.ExtensionType],
    issuer: x509.Certificate | None,
    issuer_key: _Key,
    validity: timedelta,
    now: datetime | None,
) -> bytes:
    now = now or datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer_name=issuer.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - BACKDATING,
        not_valid_after=now + validity,
    )
    # Someone else's CA may have derived its key's identifier in another way.
    stated = (extension.value for extension in (issuer.extensions if issuer else ()))
    identifier = next(
        (value for value in stated if isinstance(value, x509.SubjectKeyIdentifier)),
        x509.SubjectKeyIdentifier.from_public_key(issuer_key.public_key()),
    )
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier),
    ):
        critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        builder = builder.add_extension(extension, critical)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
