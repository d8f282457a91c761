"""Carries out the deciding code's API calls, a fixed number at a time."""

import asyncio
from collections.abc import Callable

from berth.kube.calls import Reply, Request
from berth.kube.client import Client

_CONNECTIONS = 32


class Dispatcher:
    """An Api. Its callers bound the queue: each has a fixed number of calls per pod in it."""

    def __init__(self, client: Client) -> None:
        self.pending = 0
        self._client = client
        self._calls: asyncio.Queue[tuple[Request, Callable[[Reply], object]]] = asyncio.Queue()

    def submit(self, request: Request, done: Callable[[Reply], object]) -> None:
        self.pending += 1
        self._calls.put_nowait((request, done))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(_CONNECTIONS):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while True:
            request, done = await self._calls.get()
            reply = await self._client.send(request)
            self.pending -= 1
            done(reply)
