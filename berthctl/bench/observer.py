"""Watches the API servers, and times each pod by what they show."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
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
_QUIET_SECONDS = 1.5


class _Spec(Fields, frozen=True):
    node_name: str = ""


class _Status(Fields, frozen=True):
    phase: str = "Pending"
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
        # By pod name: the cluster and the name of the last of those.
        self.runs_as: dict[str, tuple[str, str]] = {}
        # Those that the source shows as Running, or later.
        self.started: set[str] = set()
        self.gone = 0
        self.last_change = time.monotonic()
        self._delegated = delegated
        self._bound: set[str] = set()
        self._uids: set[str] = set()
        self._changed = asyncio.Event()
        decode = msgspec.json.Decoder(_Pod).decode
        path = resource_path("pods")
        self.watches = [
            Watch(client, path, decode, partial(self._see, cluster), self._see_gone)
            for cluster, client in clients.items()
        ]

    @property
    def ever_seen(self) -> int:
        """Pods and delegates."""
        return len(self._uids)

    def judged(self) -> int:
        return len(self.placed_at) + len(self.refused)

    async def until(self, what: str, count: Callable[[], int], total: int) -> None:
        while count() < total:
            try:
                await self.next_change()
            except TimeoutError:
                raise UserError(f"stalled with {count()} of {total} pods {what}") from None

    async def quiet(self) -> bool:
        return time.monotonic() - self.last_change > _QUIET_SECONDS

    async def next_change(self) -> None:
        self._changed.clear()
        async with asyncio.timeout(_STALL_SECONDS):
            await self._changed.wait()

    def _see(self, cluster: str, pod: _Pod) -> None:
        name, node = pod.metadata.name, pod.spec.node_name
        if cluster != SOURCE:
            if not (name := pod.metadata.annotations.get(SOURCE_NAME, "")):
                return
            self.delegate_writes[cluster] += 1
        elif node:
            self._bound.add(name)
            if pod.status.phase != "Pending":
                self.started.add(name)
        elif find_condition(pod.status.conditions, "PodScheduled").get("reason") == "Unschedulable":
            self.refused.add(name)
        self.last_change = time.monotonic()
        self._uids.add(pod.metadata.uid)
        if node and (cluster != SOURCE) == self._delegated:
            self.homes.setdefault(name, {})[pod.metadata.uid] = (cluster, node)
            self.runs_as[name] = (cluster, pod.metadata.name)
        if name in self._bound and name in self.homes:
            self.placed_at.setdefault(name, self.last_change)
            self.refused.discard(name)
        self._changed.set()

    def _see_gone(self, uid: str, last: _Pod | None) -> None:
        self.gone += uid in self._uids
        self._changed.set()
