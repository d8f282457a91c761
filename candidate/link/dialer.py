"""Dials the proxy of each ClusterSource that has `dial`, and says on it how that goes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from berth.api import kinds
from berth.kube.calls import patch
from berth.kube.client import ApiError
from berth.kube.objects import Object
from berth.kube.retry import persistently
from berth.link.credentials import SecretName
from berth.link.dialer import Connection, Dialer
from berth.link.pipes import DIAL_IN
from berth.link.tunnel import MAX_PER_PEER
from berth.link.v1 import link_pb2 as wire
from berth.runtime.leadership import Term
from berth.tasks import TrackedGroup, cancel_until_done
from candidate.link.streams import Desk
from candidate.link.tunnels import Tunnels

_FAREWELL_SECONDS = 1.0
_MAX_TICKET_BYTES = 64


class Dialers:
    """A namespaced Source cannot dial: its owner could pose as any source, with its grants."""

    def __init__(self, term: Term, desk: Desk, tunnels: Tunnels, namespace: str) -> None:
        self._tunnels = tunnels
        self._term = term
        self._desk = desk
        self._namespace = namespace
        self._running: dict[str, tuple[kinds.Dial, asyncio.Task[None]]] = {}
        self._started = asyncio.Event()

    def start(self) -> None:
        """Call once the desk is about to serve."""
        self._started.set()

    def update(self, source: Object) -> None:
        if source.metadata.namespace:
            return
        uid, dial = source.metadata.uid, None
        # The grants report a bad spec.
        with suppress(ValidationError):
            dial = kinds.Dial.model_validate(source.spec.get("dial"))
        if uid in self._running and self._running[uid][0] != dial:
            self.remove(uid)
        if dial and uid not in self._running:
            work = self._keep_dialing(source.metadata.name, dial)
            self._running[uid] = dial, self._term.tasks.create_task(work)

    def remove(self, uid: str) -> None:
        if uid in self._running:
            self._running.pop(uid)[1].cancel()

    async def _keep_dialing(self, source: str, dial: kinds.Dial) -> None:
        await self._started.wait()
        endpoints = list(dict.fromkeys((dial.endpoint, *dial.share_endpoints)))
        status = _Status(self._term, source)
        secret = SecretName(self._namespace, dial.credentials_secret)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(status.keep_written())
            for endpoint in endpoints:
                tell = partial(status.tell, endpoint)
                tasks.create_task(self._dial(source, endpoint, secret, tell))

    async def _dial(
        self, source: str, endpoint: str, secret: SecretName, tell: Callable[[str], None]
    ) -> None:
        async def attend(connection: Connection) -> str:
            def opened() -> None:
                connection.opened.set()
                tell(kinds.CONNECTED)

            def summoned(ticket: bytes) -> None:
                # Twice the limit, so that those just past it can still be told why.
                if len(tunnels.alive) < 2 * MAX_PER_PEER and len(ticket) <= _MAX_TICKET_BYTES:
                    tunnels.create_task(self._tunnels.answer(source, endpoint, secret, ticket))

            pipe = connection.open(DIAL_IN)
            async with TrackedGroup() as tunnels:
                ending = await self._desk.attend(source, pipe, opened, summoned)
                cancel_until_done(tunnels.alive)
            # A caller has no status code to end with.
            farewell = wire.CandidateMessage(farewell=wire.Farewell(reason=ending.reason))
            with suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await pipe.write(wire.CandidateBatch(messages=[farewell]))
            return str(ending)

        await Dialer(self._term.client, source, endpoint, secret, attend, tell).run()


class _Status:
    def __init__(self, term: Term, source: str) -> None:
        self._client = term.client
        self._path = kinds.CLUSTER_SOURCE.path(name=source, subresource="status")
        self._text = ""
        self._states: dict[str, str] = {}
        self._changed = asyncio.Event()

    def tell(self, endpoint: str, state: str) -> None:
        self._states[endpoint] = state
        text = next((s for s in self._states.values() if s != kinds.CONNECTED), kinds.CONNECTED)
        if text != self._text:
            self._text = text
            self._changed.set()

    async def keep_written(self) -> None:
        while True:
            await self._changed.wait()
            await persistently(f"writing {self._path}", ApiError)(self._write)

    async def _write(self) -> None:
        self._changed.clear()
        await self._client.call(patch(self._path, {"status": {"dial": self._text}}))
