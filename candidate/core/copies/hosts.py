"""The hosts that the target's Ingresses serve."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from berth.api.contents import Ingress
from berth.kube.objects import Meta, decode_object
from candidate.core.copies.writing import Origin


class Served(NamedTuple):
    metadata: Meta
    hosts: frozenset[str]

    @classmethod
    def parse(cls, raw: bytes | msgspec.Raw) -> "Served":
        spec = msgspec.json.decode(raw, type=Ingress).spec
        return cls(decode_object(raw).metadata, frozenset(spec.hosts()))


def _age(meta: Meta) -> tuple[str, str]:
    return meta.creation_timestamp or "", meta.uid


class Hosts:
    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._by_uid: dict[str, tuple[Origin | None, tuple[str, str], frozenset[str]]] = {}

    def update(self, ingress: Served) -> None:
        meta = ingress.metadata
        entry = (Origin.of_copy(meta), _age(meta), ingress.hosts)
        if self._by_uid.get(meta.uid) != entry:
            self._by_uid[meta.uid] = entry
            self._changed()

    def remove(self, uid: str) -> None:
        if self._by_uid.pop(uid, None):
            self._changed()

    def taken(self, origin: Origin, copy: Meta | None) -> Iterator[str]:
        """The target's own Ingresses always go first, and among sources the older copy."""
        for owner, age, hosts in self._by_uid.values():
            if owner != origin and not (owner and copy and _age(copy) < age):
                yield from hosts
