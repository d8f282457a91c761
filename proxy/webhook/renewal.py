"""Decides what the webhook's Secret should hold.

Each certificate has a CA of its own, whose key is thrown away. A successor's CA is trusted well
before the successor is served, and a predecessor's until it expires, so no call fails in between.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding

from berth.net.pki import (
    BACKDATING,
    CA_FILE,
    CERTIFICATE_FILE,
    KEY_FILE,
    YEAR,
    Authority,
    check_pair,
    names_host,
    read_certificate,
)

RENEW_BEFORE = YEAR / 3
# For every API server to learn of the successor's CA.
NOTICE = timedelta(hours=1)
NEXT_CERTIFICATE, NEXT_KEY = "next.crt", "next.key"


def renewed(
    held: Mapping[str, bytes], hosts: Sequence[str], trusted: bool, now: datetime
) -> dict[str, bytes]:
    """`held` may be anything. `trusted` says whether API servers have been given its CAs."""
    authorities = [ca for ca in _read_all(held.get(CA_FILE, b"")) if now < ca.not_valid_after_utc]

    def usable(certificate: bytes = b"", key: bytes = b"") -> tuple[bytes, bytes] | None:
        try:
            check_pair(certificate, key)
        except ValueError:
            return None
        parsed = read_certificate(certificate)
        fits = now < parsed.not_valid_after_utc and all(names_host(parsed, h) for h in hosts)
        return (
            (certificate, key) if fits and any(_signed(parsed, ca) for ca in authorities) else None
        )

    def issue() -> tuple[bytes, bytes]:
        issued = Authority.create("berth-proxy webhook CA", YEAR, now).issue(
            "berth-proxy webhook", hosts=hosts, now=now
        )
        authorities.append(read_certificate(issued.ca))
        return issued.certificate, issued.key

    served = usable(held.get(CERTIFICATE_FILE, b""), held.get(KEY_FILE, b""))
    successor = usable(held.get(NEXT_CERTIFICATE, b""), held.get(NEXT_KEY, b""))
    if not served or (successor and trusted and now >= _issued_at(successor[0]) + NOTICE):
        served, successor = successor or issue(), None
    if not successor and now >= read_certificate(served[0]).not_valid_after_utc - RENEW_BEFORE:
        successor = issue()
    bundle = b"".join(ca.public_bytes(Encoding.PEM) for ca in authorities)
    keys = (CA_FILE, CERTIFICATE_FILE, KEY_FILE, NEXT_CERTIFICATE, NEXT_KEY)
    return dict(zip(keys, (bundle, *served, *(successor or ())), strict=False))


def _issued_at(certificate: bytes) -> datetime:
    return read_certificate(certificate).not_valid_before_utc + BACKDATING


def _read_all(bundle: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return []


def _signed(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
