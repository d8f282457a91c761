"""A person's connection to the cluster of one kubeconfig context."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config import ConfigException, kube_config, load_incluster_config
from yarl import URL

from berth.errors import UserError
from berth.kube.calls import Reply, Request, resource_path
from berth.kube.client import ApiError, Client, open_session
from berth.kube.objects import Json
from berth.kube.watch import PAGE_SIZE
from berth.observability.logs import printable
from berthctl.access.kubeconfig import choose_context, read_kubeconfig

# A credential plugin may wait for a sign-in in a browser.
_SIGN_IN_SECONDS = 300


class ClusterError(ApiError):
    def __init__(self, context: str, text: str, reply: Reply) -> None:
        UserError.__init__(self, printable(f"context {context}: {text}"))
        self.reply = reply


class Cluster(Client):
    def __init__(
        self, settings: Configuration, session: aiohttp.ClientSession, context: str, namespace: str
    ) -> None:
        super().__init__(settings, session)
        self.context = context
        # The context's own.
        self.namespace = namespace
        self.server = str(URL(settings.host).with_user(None))

    async def call(self, request: Request) -> Any:
        reply = await self.send(request)
        try:
            if reply.ok:
                return msgspec.json.decode(reply.body)
            text = self._in_words(request, reply)
        except msgspec.DecodeError:
            text = f"{self.server} is no Kubernetes API server"
        raise ClusterError(self.context, text, reply)

    async def find(self, path: str) -> Json | None:
        """None if there is no such object."""
        try:
            found: Json = await self.call(Request("GET", path))
        except ApiError as error:
            if error.reply.code != 404:
                raise
            return None
        return found

    async def resources_of(self, group_version: str) -> list[Json]:
        """Those that the server has in this API version. Anyone may ask this."""
        served = await self.find(resource_path("", group_version=group_version).rstrip("/"))
        return list((served or {}).get("resources", ()))

    async def items_if_served(self, path: str, **selectors: str) -> list[Json]:
        try:
            return [item async for item in self.items(path, **selectors)]
        except ApiError as error:
            if error.reply.code != 404:
                raise
            return []

    async def items(self, path: str, **selectors: str) -> AsyncIterator[Json]:
        """A collection, read a page at a time."""
        query = selectors | {"limit": str(PAGE_SIZE)}
        while True:
            page = await self.call(Request("GET", path, query=urlencode(query)))
            for item in page["items"] or ():
                yield item
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def _in_words(self, request: Request, reply: Reply) -> str:
        if reply.code <= 0:
            return f"cannot reach {self.server}: {reply.message.partition(': ')[2]}"
        if reply.code == 401:
            return "its credentials have expired or are not accepted; sign in again"
        if reply.code == 403:
            return reply.message
        return f"{request.method} {request.path}: {reply.message}"


@asynccontextmanager
async def open_cluster(kubeconfig: Path | None, context: str | None) -> AsyncIterator[Cluster]:
    async with open_context(read_kubeconfig(kubeconfig), context) as cluster:
        yield cluster


@asynccontextmanager
async def open_context(
    config: kube_config.ConfigNode, context: str | None
) -> AsyncIterator[Cluster]:
    name, settings = choose_context(config, context), Configuration()
    try:
        loader = kube_config.KubeConfigLoader(config, name, config_base_path=None)
        await _sign_in(loader, settings)
        if not URL(getattr(loader, "host", "")).host:
            raise ValueError("its cluster has no server of the form https://HOST:PORT")
        session = open_session("berthctl", settings)
    except Exception as error:
        # The library lets through whatever a bad file, key or plugin raises.
        raise UserError(printable(f"context {name}: {str(error) or 'timed out'}")) from None
    async with session:
        namespace = loader.current_context["context"].get("namespace") or "default"
        cluster = Cluster(settings, session, name, str(namespace))
        # Any signed-in user may read this, so what fails here is the address or the credentials.
        await cluster.call(Request("GET", "/api"))
        yield cluster


@asynccontextmanager
async def open_own_cluster() -> AsyncIterator[Cluster]:
    """As the service account of the pod that this runs in."""
    settings = Configuration()
    try:
        load_incluster_config(settings)
    except ConfigException as error:
        raise UserError(f"--in-cluster: {error}") from None
    async with open_session("berthctl", settings) as session:
        yield Cluster(settings, session, "in-cluster", "default")


async def _sign_in(loader: kube_config.KubeConfigLoader, settings: Configuration) -> None:
    """The library only logs a credential plugin's failure, and goes on without credentials."""
    failures = BufferingHandler(100)
    failures.setLevel(logging.ERROR)
    kube_config.logger.addHandler(failures)
    try:
        async with asyncio.timeout(_SIGN_IN_SECONDS):
            await loader.load_and_set(settings)
    finally:
        kube_config.logger.removeHandler(failures)
    if failures.buffer:
        raise UserError(f"its credential plugin failed: {failures.buffer[0].getMessage()}")
