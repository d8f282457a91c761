"""Nodes that a source's new pods keep off, so that they drain for one of its gangs."""

from collections.abc import Collection
from typing import NamedTuple

from candidate.core.reserving.admission import Admitted

REASON = "the room that it would take is kept for a gang that has waited longer"


class Earmark(NamedTuple):
    nodes: Collection[str]
    # Pods of a higher priority pass.
    priority: int
    # Set if a quota must drain too: the namespace of its Source, or "" for all.
    quota_scope: str | None = None

    def binds(self, pod: Admitted) -> bool:
        return pod.occupant.priority <= self.priority

    def takes_quota_of(self, pod: Admitted) -> bool:
        return self.quota_scope in ("", pod.key.namespace)
