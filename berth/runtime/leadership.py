"""Lets one replica of a daemon work at a time. Each term starts from what the API servers show."""

import asyncio
import gc
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kubernetes.aio.leaderelection.electionconfig import Config
from kubernetes.aio.leaderelection.leaderelection import LeaderElection

from berth.kube.client import ApiError, Client
from berth.kube.dispatcher import Dispatcher
from berth.kube.lease import LEASE_SECONDS, LeaseLock, Neighbours, ObstructedError
from berth.runtime.loop_clock import LoopClock
from berth.tasks import TrackedGroup, cancel_until_done

log = logging.getLogger(__name__)

# A leader stops acting this long after its last renewal, so before a standby can take over.
_ACT_SECONDS = LEASE_SECONDS - 2
_RENEW_SECONDS = 2.0
_POLL_SECONDS = 1.0
_CALL_SECONDS = 4.0


@dataclass(frozen=True)
class Term:
    """All that a leader works with. None of it acts once the lease may have run out."""

    epoch: int
    holds: Callable[[], bool]
    client: Client
    api: Dispatcher
    clock: LoopClock
    tasks: asyncio.TaskGroup
    on_end: list[Callable[[], None]] = field(default_factory=list)


Work = Callable[[Term], Coroutine[Any, Any, None]]


class _TermOverError(Exception):
    pass


class Leadership:
    def __init__(
        self, client: Client, name: str, namespace: str, neighbours: Neighbours | None = None
    ) -> None:
        # A kubelet starts a pod's container only once the last has ended, so the lease of an
        # earlier process of this pod need not be waited out.
        pod = os.environ.get("POD_NAME")
        identity = f"{pod or socket.gethostname()}_{secrets.token_hex(4)}"
        # Why this replica does not lead. Empty while it does.
        self.problem = "it is starting"
        # Why it could not even compete, at its last try.
        self.fault = self.problem
        self.name = name
        self._client = client
        self._lock = LeaseLock(client, name, namespace, identity, f"{pod}_" if pod else None)
        self._lock.neighbours = neighbours
        # This class runs the library's steps itself, so that the work has an owner.
        self._election = LeaderElection(
            Config(self._lock, LEASE_SECONDS, _ACT_SECONDS, _RENEW_SECONDS, _unused, _unused)
        )

    async def run(self, start: Work) -> None:
        """Calls `start` at the beginning of each term. When cancelled, gives the lease back."""
        try:
            while True:
                while problem := await self._try_lease():
                    self._stand_by(problem)
                    await asyncio.sleep(_POLL_SECONDS)
                try:
                    await self._lead(start)
                except* _TermOverError as group:
                    self._stand_by(str(group.exceptions[0]))
                self._lock.epoch = 0
                gc.collect()
        finally:
            if self._lock.epoch:
                with suppress(ApiError, TimeoutError):
                    async with asyncio.timeout(_CALL_SECONDS):
                        await self._lock.release()

    async def _lead(self, start: Work) -> None:
        lock, epoch, clock = self._lock, self._lock.epoch, LoopClock()

        def holds() -> bool:
            fresh = time.monotonic() - lock.renewed_at < _ACT_SECONDS
            return fresh and lock.epoch == epoch and not clock.stopped

        log.info("leading as %s", lock.identity)
        self.problem = ""
        client = self._client.fenced_by(holds)
        async with TrackedGroup() as tasks:
            term = Term(epoch, holds, client, Dispatcher(client), clock, tasks)
            tasks.create_task(term.api.run())
            tasks.create_task(start(term))
            try:
                while True:
                    await asyncio.sleep(_RENEW_SECONDS)
                    problem = await self._try_lease()
                    if lock.holder not in ("", lock.identity) or not holds():
                        raise _TermOverError(problem or "its lease was taken or deleted")
            finally:
                clock.stop()
                cancel_until_done(tasks.alive)
                for ended in term.on_end:
                    ended()

    async def _try_lease(self) -> str:
        """Why the lease was neither taken nor renewed, if it was not."""
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                taken = await self._election.try_acquire_or_renew()
        except TimeoutError:
            self.fault = "no answer from the API server: timed out"
        except ObstructedError as error:
            self.fault = ""
            return str(error)
        except ApiError as error:
            self.fault = error.reply.message
        else:
            self.fault = ""
            return "" if taken else f"{self._lock.holder or 'another replica'} holds the lease"
        return self.fault

    def _stand_by(self, problem: str) -> None:
        if problem != self.problem:
            log.info("standing by: %s", problem)
        self.problem = problem


async def _unused() -> None:
    """The library asks for callbacks, which only its own loop calls."""
