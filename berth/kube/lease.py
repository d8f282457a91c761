"""The Lease that a daemon's replicas compete for, as a lock of the official leader election.

The library's own lock has no deadlines, cannot be given back, and numbers no terms.
"""

import time
from typing import Protocol

from kubernetes.aio.leaderelection.leaderelectionrecord import LeaderElectionRecord
from kubernetes.aio.leaderelection.resourcelock.baselock import BaseLock

from berth.api.names import EPOCH
from berth.clock import timestamp
from berth.kube.calls import LEASES, Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Json

LEASE_SECONDS = 12


class ObstructedError(Exception):
    """The Lease is free, but a neighbour is in the way."""


class Neighbours(Protocol):
    """The holders of other Leases, whose work must not overlap with this one's."""

    async def obstacle(self) -> str:
        """Why a term may not begin now, if it may not."""

    async def announce(self, metadata: Json, epoch: int) -> Json:
        """The Lease's metadata, with what this term will work on."""


class LeaseLock(BaseLock):
    """Calls that the server does not judge raise ApiError."""

    def __init__(
        self, client: Client, name: str, namespace: str, identity: str, predecessor: str | None
    ) -> None:
        """A holder whose identity starts with `predecessor` is known to have ended."""
        super().__init__(name, namespace, identity)
        self.holder = ""
        # Rises with each term, even if the Lease is deleted or restored from a backup.
        self.epoch = 0
        # When the last write that took effect was begun.
        self.renewed_at = -float("inf")
        self.neighbours: Neighbours | None = None
        self._client = client
        self._predecessor = predecessor
        self._lease: Json = {}

    async def get(
        self, name: str, namespace: str
    ) -> tuple[bool, LeaderElectionRecord] | tuple[bool, None]:
        try:
            self._lease = await self._client.call(Request("GET", self._path(name)))
        except ApiError as error:
            if error.reply.code != 404:
                raise
            self._lease = {"metadata": {"name": name}}
        spec = self._lease.get("spec", {})
        self.holder = spec.get("holderIdentity", "")
        if not self.holder or (self._predecessor and self.holder.startswith(self._predecessor)):
            return True, None
        times = (spec.get(field, "") for field in ("acquireTime", "renewTime"))
        return True, LeaderElectionRecord(self.holder, str(LEASE_SECONDS), *times)

    async def create(
        self, name: str, namespace: str, election_record: LeaderElectionRecord
    ) -> bool:
        return await self.update(name, namespace, election_record)

    async def update(self, name: str, namespace: str, updated_record: LeaderElectionRecord) -> bool:
        begun, now = time.monotonic(), timestamp(time.time(), "microseconds")
        metadata, spec = self._lease["metadata"], self._lease.get("spec", {})
        marks, epoch = metadata.get("annotations", {}), self.epoch
        if anew := self.holder != self.identity or not epoch:
            self.epoch = 0
            if obstacle := await self._obstacle():
                raise ObstructedError(obstacle)
            last = marks.get(EPOCH, "")
            epoch = max(time.time_ns(), int(last) + 1 if last.isdecimal() else 0)
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
            metadata = metadata | {"annotations": marks | {EPOCH: str(epoch)}}
            if self.neighbours:
                metadata = await self.neighbours.announce(metadata, epoch)
        spec = spec | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": now,
        }
        if not await self._write(metadata, spec):
            return False
        # Each announces and then looks, so of two that begin at once, at least one sees the other.
        if anew and (obstacle := await self._obstacle()):
            await self.release()
            raise ObstructedError(obstacle)
        self.holder, self.epoch, self.renewed_at = self.identity, epoch, begun
        self._predecessor = None
        return True

    async def _obstacle(self) -> str:
        return await self.neighbours.obstacle() if self.neighbours else ""

    async def release(self) -> None:
        await self.get(self.name, self.namespace)
        if self.holder == self.identity:
            await self._write(self._lease["metadata"], self._lease["spec"] | {"holderIdentity": ""})

    async def _write(self, metadata: Json, spec: Json) -> bool:
        """False if another replica has written since the last read."""
        lease = {"metadata": metadata, "spec": spec}
        if "resourceVersion" in metadata:
            request = Request("PUT", self._path(self.name), lease)
        else:
            request = Request("POST", self._path(), lease)
        reply = await self._client.send(request)
        if not reply.ok and reply.code != 409:
            raise ApiError(request, reply)
        return reply.ok

    def _path(self, name: str = "") -> str:
        return resource_path("leases", self.namespace, name, group_version=LEASES)
