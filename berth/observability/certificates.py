"""When the link certificates that this replica uses run out."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

from prometheus_client import Gauge

from berth.net import pki

_EXPIRY = Gauge(
    "berth_certificate_expiration_timestamp_seconds",
    "When the link certificate from this Secret or folder expires.",
    ["origin"],
)
_users: Counter[Hashable] = Counter()


def show_expiry(origin: object, certificate: bytes) -> None:
    with suppress(ValueError):
        ends = pki.expiry(certificate).timestamp()
        _EXPIRY.labels(origin).set(ends)


@contextmanager
def in_use(origin: Hashable) -> Iterator[None]:
    """Its expiry is shown until the last connection that uses it has ended."""
    _users[origin] += 1
    try:
        yield
    finally:
        _users[origin] -= 1
        if not _users[origin]:
            del _users[origin]
            _EXPIRY.remove(origin)
