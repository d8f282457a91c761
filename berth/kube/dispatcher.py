"""Carries out the deciding code's API calls, a fixed number at a time in each lane."""

import asyncio
from collections.abc import Callable
from functools import partial

from berth.kube.calls import NOT_SENT, Reply, Request
from berth.kube.client import Client
from berth.kube.retry import repeat_if_safe

_CONNECTIONS = 64
_Lane = asyncio.Queue[tuple[Request, Callable[[Reply], object]]]


class Dispatcher:
    """An Api. Its callers bound the queues: each has a fixed number of calls per pod in them."""

    def __init__(self, client: Client) -> None:
        self.pending = 0
        self._client = client
        self._lanes: dict[str, _Lane] = {}
        self._new_lanes: asyncio.Queue[_Lane] = asyncio.Queue()

    def submit(self, request: Request, done: Callable[[Reply], object]) -> None:
        if request.lane not in self._lanes:
            self._lanes[request.lane] = _Lane()
            self._new_lanes.put_nowait(self._lanes[request.lane])
        self.pending += 1
        self._lanes[request.lane].put_nowait((request, done))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            while True:
                lane = await self._new_lanes.get()
                for _ in range(_CONNECTIONS):
                    workers.create_task(self._work(lane))

    async def _work(self, lane: _Lane) -> None:
        while True:
            request, done = await lane.get()
            reply = await repeat_if_safe(request, partial(self._client.send, request))
            self.pending -= 1
            done(reply)
            if request.fenced and reply.code == NOT_SENT:
                self._turn_back(lane, reply)

    def _turn_back(self, lane: _Lane, reply: Reply) -> None:
        """Pods that queue for a server that takes no calls had better hear so, and go elsewhere."""
        for request, done in [lane.get_nowait() for _ in range(lane.qsize())]:
            if request.fenced:
                self.pending -= 1
                done(reply)
            else:
                lane.put_nowait((request, done))
