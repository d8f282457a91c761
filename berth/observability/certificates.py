"""When the link certificates that this replica uses run out."""

from contextlib import suppress

from prometheus_client import Gauge

from berth.net import pki

_EXPIRY = Gauge(
    "berth_certificate_expiration_timestamp_seconds",
    "When the link certificate from this Secret or folder expires.",
    ["origin"],
)


def show_expiry(origin: object, certificate: bytes) -> None:
    with suppress(ValueError):
        ends = pki.expiry(certificate).timestamp()
        _EXPIRY.labels(origin).set(ends)


def hide_expiry(origin: object) -> None:
    _EXPIRY.remove(origin)
