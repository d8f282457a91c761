"""A small certificate authority."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from berth.link.transport import TLS_FILES

_VALIDITY = timedelta(days=365)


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


class Authority:
    def __init__(self, name: str) -> None:
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self._certificate = self._sign(name, self._key, [x509.BasicConstraints(True, 0), usage])

    def issue(self, name: str, *, server_address: str = "", client: bool = False) -> Credentials:
        key = ec.generate_private_key(ec.SECP256R1())
        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH] if client else []
        extensions: list[x509.ExtensionType] = [x509.BasicConstraints(False, None)]
        if server_address:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            address = x509.IPAddress(ipaddress.ip_address(server_address))
            extensions.append(x509.SubjectAlternativeName([address]))
        extensions.append(x509.ExtendedKeyUsage(purposes))
        private = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        return Credentials(self._certificate, self._sign(name, key, extensions), private)

    def _sign(
        self, name: str, key: ec.EllipticCurvePrivateKey, extensions: list[x509.ExtensionType]
    ) -> bytes:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, self._name)]),
            subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(minutes=5),
            not_valid_after=now + _VALIDITY,
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
