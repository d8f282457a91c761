"""A small certificate authority."""

import codecs
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import (
    CertificatePublicKeyTypes,
    PrivateKeyTypes,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# The keys of a TLS Secret, and the files of a folder that mounts one.
CA_FILE, CERTIFICATE_FILE, KEY_FILE = TLS_FILES = ("ca.crt", "tls.crt", "tls.key")

YEAR = timedelta(days=365)
# A certificate is valid from this long ago, for peers whose clocks are behind.
BACKDATING = timedelta(minutes=5)

_MAX_CHAIN = 8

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
        return cls(_sign(name, key.public_key(), extensions, None, key, validity, now), _pem(key))

    @classmethod
    def load(cls, certificate: bytes, key: bytes) -> "Authority":
        """Raises ValueError with the cause, which never quotes the key."""
        if not _is_ca(read_certificate(certificate)):
            raise ValueError("the certificate is not a CA's")
        check_pair(certificate, key)
        _signing_key(key)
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
        signed = self._certify(name, key.public_key(), hosts, client, validity, now)
        return Credentials(self.certificate, signed, _pem(key))

    def certify_client(self, name: str, request: bytes, validity: timedelta) -> bytes:
        """Takes nothing but the key from the request. Raises ValueError."""
        try:
            parsed = x509.load_pem_x509_csr(request)
            key = parsed.public_key() if parsed.is_signature_valid else None
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise ValueError("the request is not PKCS #10 in PEM, signed by its own ECDSA key")
        return self._certify(name, key, (), True, validity, None)

    def _certify(
        self,
        name: str,
        key: CertificatePublicKeyTypes,
        hosts: Sequence[str],
        client: bool,
        validity: timedelta,
        now: datetime | None,
    ) -> bytes:
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH] if client else []
        extensions: list[x509.ExtensionType] = [x509.BasicConstraints(False, None)]
        if hosts:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            extensions.append(x509.SubjectAlternativeName(map(_alternative_name, hosts)))
        extensions.append(x509.ExtendedKeyUsage(purposes))
        issuer = read_certificate(self.certificate)
        return _sign(name, key, extensions, issuer, _signing_key(self.key), validity, now)


def new_request(name: str = "", group: str = "", hosts: Sequence[str] = ()) -> tuple[bytes, bytes]:
    """A new key, and the request for its certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    parts = ((NameOID.ORGANIZATION_NAME, group), (NameOID.COMMON_NAME, name))
    subject = x509.Name([x509.NameAttribute(oid, text) for oid, text in parts if text])
    builder = x509.CertificateSigningRequestBuilder(subject)
    if hosts:
        alternatives = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        builder = builder.add_extension(alternatives, False)
    return _pem(key), builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def plain(pem: bytes) -> bytes:
    """Without what an editor may have added."""
    return b"".join(line.strip() + b"\n" for line in pem.removeprefix(codecs.BOM_UTF8).splitlines())


def bundle(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in certificates)


def read_certificate(pem: bytes) -> x509.Certificate:
    """The first one, or ValueError."""
    return read_certificates(pem)[0]


def read_certificates(pem: bytes) -> list[x509.Certificate]:
    """At least one, or ValueError."""
    try:
        return x509.load_pem_x509_certificates(plain(pem))
    except (ValueError, x509.InvalidVersion):
        raise ValueError("the certificate is not PEM") from None


def expiry(pem: bytes) -> datetime:
    """Of the first certificate, or ValueError."""
    return read_certificate(pem).not_valid_after_utc


def renewal_time(pem: bytes) -> datetime:
    """The middle of its life, which leaves the other half for outages."""
    certificate = read_certificate(pem)
    issued, expires = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if issued + BACKDATING < expires:
        issued += BACKDATING
    return issued + (expires - issued) / 2


def common_name(pem: bytes) -> str:
    names = read_certificate(pem).subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(names[0].value) if names else ""


def descends_from(ca: bytes, chain: Sequence[x509.Certificate]) -> bool:
    """Whether signatures lead from the first of `chain`, through CAs in it, to one of `ca`.

    It adds to the checks of a handshake. The library's own verifier follows the web's rules, and
    so refuses private certificates that TLS accepts.
    """
    roots, current = read_certificates(ca), chain[0]
    for step in chain[1:_MAX_CHAIN]:
        if any(_signed(current, root) for root in roots):
            return True
        if _is_ca(step) and _signed(current, step):
            current = step
    return any(_signed(current, root) for root in roots)


def _signed(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _is_ca(certificate: x509.Certificate) -> bool:
    try:
        return certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    except (ValueError, x509.ExtensionNotFound, x509.DuplicateExtension):
        return False


def check_pair(certificate: bytes, key: bytes) -> None:
    try:
        certified = read_certificate(certificate).public_key()
    except UnsupportedAlgorithm:
        raise ValueError("the certificate's key is of an unknown kind") from None
    if certified != _read_key(key).public_key():
        raise ValueError("the key does not belong to the certificate")


def names_host(certificate: x509.Certificate, host: str) -> bool:
    """Whether it was issued for exactly this DNS name or IP address."""
    return any(
        isinstance(extension.value, x509.SubjectAlternativeName)
        and _alternative_name(host) in extension.value
        for extension in certificate.extensions
    )


def _read_key(pem: bytes) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("the key is not PEM without a password") from None


def _signing_key(pem: bytes) -> _Key:
    if not isinstance(key := _read_key(pem), _Key):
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
    key: CertificatePublicKeyTypes,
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
        public_key=key,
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
        x509.SubjectKeyIdentifier.from_public_key(key),
        x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier),
    ):
        critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        builder = builder.add_extension(extension, critical)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
