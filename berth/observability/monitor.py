"""Serves /healthz, /readyz and /metrics, on every replica."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager

import prometheus_client
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from berth.errors import UserError
from berth.leadership import Leadership, Term

log = logging.getLogger(__name__)

Gauges = Callable[[], Iterable[Metric]]


class Monitor(Collector):
    def __init__(self, leadership: Leadership) -> None:
        self._leadership = leadership
        self._gauges: Gauges | None = None

    def at_work(self, term: Term, gauges: Gauges) -> None:
        """The leader has read the cluster. Until its term ends, each scrape calls `gauges`."""
        self._gauges = gauges
        term.on_end.append(self._term_ended)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "berth_leader", "1 if this replica leads and is at work.", int(bool(self._gauges))
        )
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
            await _listen(runner, address.strip())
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
        if leadership.problem:
            return web.Response(text=f"standing by: {leadership.problem}\n")
        if not self._gauges:
            return web.Response(status=503, text="it leads, and has not yet read the cluster\n")
        return web.Response(text="leading\n")


async def _listen(runner: web.AppRunner, address: str) -> None:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise UserError(f"--http-listen: {address!r} is not HOST:PORT")
    host = host.strip("[]")
    try:
        # asyncio would keep :: to IPv6. With no host it listens on each family that there is.
        await web.TCPSite(runner, None if host in ("", "::") else host, int(port)).start()
    except (OSError, UnicodeError) as error:
        raise UserError(f"--http-listen: cannot listen on {address}: {error}") from None
    log.info("health and metrics are on %s", address)
