"""What each source holds of the cluster, against its quota and its share."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from berth.framework.listers import Change
from berth.kube.footprint import Amounts
from berth.kube.quantity import format_amount
from candidate.core.delegates.manifest import LinkId
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.sources.grants import Grants

# Scopes of a source's totals, besides the names of namespaces.
_ALL, _RESERVED = "", "/reserved"


class Headroom(NamedTuple):
    # How many more such pods the source may have. If none, what the limit is.
    pods: int
    limit: str


class Holding(NamedTuple):
    source: str
    namespace: str
    requests: Amounts
    # A node is charged for it, and no delegate exists yet.
    reserved: bool = False


class Holdings:
    def __init__(self, snapshot: Snapshot, grants: Grants, links: Collection[LinkId]) -> None:
        self.held: dict[Hashable, Holding] = {}
        self._snapshot = snapshot
        self._grants = grants
        self._links = links
        self._totals: dict[tuple[str, str], Amounts] = defaultdict(partial(defaultdict, int))

    def set(self, holder: Hashable, holding: Holding | None) -> None:
        old = self.held.pop(holder, None)
        if holding:
            self.held[holder] = holding
        if holding != old:
            if holding:
                self._count(holding, 1)
            if old:
                self._count(old, -1)
                self._snapshot.on_change(Change.POD_REMOVED)

    @contextmanager
    def without(self, holders: Iterable[Hashable]) -> Iterator[None]:
        lifted = [self.held[holder] for holder in holders if holder in self.held]
        for holding in lifted:
            self._count(holding, -1)
        try:
            yield
        finally:
            for holding in lifted:
                self._count(holding, 1)

    def headroom(
        self, source: str, namespace: str, requests: Amounts, *, shared: bool = True
    ) -> Headroom | None:
        """None if nothing limits it. Unless `shared`, only the quota does."""
        limits = self._quotas(source, namespace, requests)
        if shared and len(self._links) > 1:
            limits += self._shares(source, requests)
        return min(limits) if limits else None

    def over_quota(self, source: str, namespace: str, more: Amounts) -> str:
        """Empty if the source may have that much more."""
        quotas = self._quotas(source, namespace, more)
        return min((quota.limit for quota in quotas if quota.pods < 1), default="")

    def _quotas(self, source: str, namespace: str, requests: Amounts) -> list[Headroom]:
        if not (grant := self._grants.find(source, namespace)) or not grant.quota:
            return []
        used = self._totals[source, grant.scope]
        return [
            _within_quota(resource, grant.quota[resource], used[resource], requests[resource])
            for resource in grant.quota.keys() & requests.keys()
        ]

    def _shares(self, source: str, requests: Amounts) -> Iterator[Headroom]:
        if (sources := len({link.source for link in self._links})) > 1:
            reserved = self._totals[source, _RESERVED]
            for resource, asked in requests.items():
                if reserved[resource]:
                    share = int(self._snapshot.total_allocatable(resource)) // sources
                    text = f"the source's reservations hold its 1/{sources} share of {resource}"
                    yield Headroom((share - reserved[resource]) // asked, text)

    def _count(self, holding: Holding, sign: int) -> None:
        source, namespace, requests, reserved = holding
        for scope in (_ALL, namespace, _RESERVED) if reserved else (_ALL, namespace):
            totals = self._totals[source, scope]
            for resource, n in requests.items():
                totals[resource] += sign * n
            if not totals["pods"]:
                del self._totals[source, scope]


def _within_quota(resource: str, most: int, used: int, asked: int) -> Headroom:
    if (pods := (most - used) // asked) > 0:
        return Headroom(pods, "")
    numbers = (format_amount(resource, n) for n in (most, used, asked))
    text = "the source's quota of {} is {}, with {} in use, and the pod asks for {}"
    return Headroom(pods, text.format(resource, *numbers))
