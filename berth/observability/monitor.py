"""Serves /healthz, /readyz and /metrics, on every replica."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager

import prometheus_client
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from berth.net.listening import Address
from berth.observability.gauges import gauge
from berth.runtime.leadership import Leadership, Term

log = logging.getLogger(__name__)

Gauges = Callable[[], Iterable[Metric]]


class Monitor(Collector):
    def __init__(self, leadership: Leadership) -> None:
        # The replica is not ready until each is set. The key says why.
        self.awaited: dict[str, asyncio.Event] = {}
        self._leadership = leadership
        self._gauges: Gauges | None = None

    def at_work(self, term: Term, gauges: Gauges) -> None:
        """The leader has read the cluster. Until its term ends, each scrape calls `gauges`."""
        self._gauges = gauges
        term.on_end.append(self._term_ended)

    def collect(self) -> Iterator[Metric]:
        leads = [([self._leadership.name], bool(self._gauges))]
        yield gauge("berth_leader", "1 if this replica leads and is at work.", ["name"], leads)
        if self._gauges:
            yield from self._gauges()

    @asynccontextmanager
    async def serving(self, address: str | None) -> AsyncIterator[None]:
        if not address:
            yield
            return
        prometheus_client.disable_created_metrics()
        prometheus_client.REGISTRY.register(self)
        app = web.Application()
        app.router.add_get("/healthz", self._healthy)
        app.router.add_get("/readyz", self._ready)
        app.router.add_get("/metrics", make_aiohttp_handler())
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await Address.parse("--http-listen", address).listen(runner)
            log.info("health and metrics are on %s", address.strip())
            yield
        finally:
            await runner.cleanup()

    def _term_ended(self) -> None:
        self._gauges = None

    async def _healthy(self, request: web.Request) -> web.Response:
        """A restart mends nothing but a stuck event loop, and that would not answer."""
        return web.Response(text="ok\n")

    async def _ready(self, request: web.Request) -> web.Response:
        leadership = self._leadership
        if leadership.fault:
            return web.Response(status=503, text=f"{leadership.fault}\n")
        for problem, over in self.awaited.items():
            if not over.is_set():
                return web.Response(status=503, text=f"{problem}\n")
        if leadership.problem:
            return web.Response(text=f"standing by: {leadership.problem}\n")
        if not self._gauges:
            return web.Response(status=503, text="it leads, and has not yet read the cluster\n")
        return web.Response(text="leading\n")
