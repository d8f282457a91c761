"""Watches the API servers, and times each pod by what they show."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial

import msgspec

from berth.api.names import SOURCE_NAME
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.client import Client
from berth.kube.objects import Fields, Json, Meta, find_condition
from berth.kube.watch import Watch
from berthctl.sandbox.control_plane import SOURCE

_STALL_SECONDS = 60.0


class _Spec(Fields, frozen=True):
    node_name: str = ""


class _Status(Fields, frozen=True):
    conditions: tuple[Json, ...] = ()


class _Pod(Fields, frozen=True):
    metadata: Meta
    spec: _Spec
    status: _Status


class Observer:
    """With Berth, a pod counts once its delegate is on a node and it is bound in the source."""

    def __init__(self, clients: Mapping[str, Client], *, delegated: bool) -> None:
        self.placed_at: dict[str, float] = {}
        self.refused: set[str] = set()
        # By pod name: the cluster and node of each pod that runs for it, by that pod's UID.
        self.homes: dict[str, dict[str, tuple[str, str]]] = {}
        # By cluster: the writes that were seen to its delegates.
        self.delegate_writes: Counter[str] = Counter()
        self.last_change = time.monotonic()
        self._delegated = delegated
        self._bound: set[str] = set()
        self._changed = asyncio.Event()
        decode = msgspec.json.Decoder(_Pod).decode
        path = resource_path("pods")
        self.watches = [
            Watch(client, path, decode, partial(self._see, cluster), lambda uid, last: None)
            for cluster, client in clients.items()
        ]

    async def until_judged(self, count: int) -> None:
        """Until that many pods are placed or refused."""
        while len(self.placed_at) + len(self.refused) < count:
            self._changed.clear()
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                judged = len(self.placed_at) + len(self.refused)
                raise UserError(
                    f"stalled with {judged} of {count} pods placed or refused"
                ) from None

    def _see(self, cluster: str, pod: _Pod) -> None:
        self.last_change = time.monotonic()
        name, node = pod.metadata.name, pod.spec.node_name
        if cluster != SOURCE:
            name = pod.metadata.annotations[SOURCE_NAME]
            self.delegate_writes[cluster] += 1
        elif node:
            self._bound.add(name)
        elif find_condition(pod.status.conditions, "PodScheduled").get("reason") == "Unschedulable":
            self.refused.add(name)
        if node and (cluster != SOURCE) == self._delegated:
            self.homes.setdefault(name, {})[pod.metadata.uid] = (cluster, node)
        if name in self._bound and name in self.homes:
            self.placed_at.setdefault(name, self.last_change)
            self.refused.discard(name)
        self._changed.set()
