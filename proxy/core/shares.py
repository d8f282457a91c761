"""Whether a proxy may begin to serve its share, from the Leases of all."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from berth.api.names import EPOCH, PROXY_SCHEDULER, SHARE, SHARE_PREFIX
from berth.api.shares import WHOLE, Share
from berth.kube.objects import Meta, Object


def claim_of(lease: Meta) -> Share | None:
    """None if it is no proxy's. One that knows nothing of shares leaves a stale mark, or none."""
    if lease.name != PROXY_SCHEDULER and not lease.name.startswith(SHARE_PREFIX):
        return None
    epoch, _, text = lease.annotations.get(SHARE, "").partition(" ")
    if epoch == lease.annotations.get(EPOCH):
        with suppress(ValueError):
            return Share.parse(text)
    return WHOLE


class Obstacle(NamedTuple):
    reason: str
    # A Lease that has run out. Emptying it ends its holder's term, should that still be alive.
    lapsed: str = ""


class Claims:
    """The main proxy's claim stands even while nobody leads, so no mistaken share displaces it."""

    def __init__(self, lease: str, share: Share, lease_seconds: float) -> None:
        self._lease = lease
        self._share = share
        self._lease_seconds = lease_seconds
        # By name and version. Another machine's clock is not trusted.
        self._first_seen: dict[tuple[str, str], float] = {}

    def obstacle(self, leases: Sequence[Object], now: float) -> Obstacle | None:
        versions = [(lease.metadata.name, lease.metadata.resource_version) for lease in leases]
        self._first_seen = {version: self._first_seen.get(version, now) for version in versions}
        if PROXY_SCHEDULER not in (self._lease, *dict(versions)):
            return Obstacle(f"the main proxy has yet to take the Lease {PROXY_SCHEDULER}")
        for lease, version in zip(leases, versions, strict=True):
            name, claim = lease.metadata.name, claim_of(lease.metadata)
            if name == self._lease or claim is None or not (common := claim.overlap(self._share)):
                continue
            if name == PROXY_SCHEDULER:
                return Obstacle(f"the main proxy has {common}, until it leads without it")
            if lease.spec.get("holderIdentity"):
                lapsed = now - self._first_seen[version] > self._lease_seconds
                return Obstacle(f"the holder of the Lease {name} has {common}", name * lapsed)
        return None
