"""Raw JSON over aiohttp, with the official client's configuration and credentials.

Its typed calls cost several times the CPU, and drop fields that they do not know.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from berth.errors import UserError
from berth.kube.calls import NO_ANSWER, NOT_SENT, REQUEST_TIMEOUT, Reply, Request, resource_path

_TIMEOUT = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT + 1, connect=5)


class ApiError(UserError):
    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(f"{request.method} {request.path}: {reply.message}")
        self.reply = reply


class Client:
    def __init__(self, configuration: Configuration, session: aiohttp.ClientSession) -> None:
        self._configuration = configuration
        self._session = session

    async def send(self, request: Request) -> Reply:
        """One try. Faults of the network come back as a Reply too."""
        try:
            async with await self._open(request, f"timeout={REQUEST_TIMEOUT:g}s", _TIMEOUT) as got:
                return Reply(got.status, await got.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            return _failure(error)

    async def call(self, request: Request) -> Any:
        """The decoded answer, or ApiError."""
        reply = await self.send(request)
        if not reply.ok:
            raise ApiError(request, reply)
        return msgspec.json.decode(reply.body)

    async def stream(self, request: Request, seconds: int) -> AsyncIterator[list[bytes]]:
        """The lines of a watch that lasts `seconds`, in the batches in which they arrive."""
        timeout = aiohttp.ClientTimeout(total=seconds + REQUEST_TIMEOUT, connect=5)
        try:
            async with await self._open(request, f"timeoutSeconds={seconds}", timeout) as got:
                if got.status != 200:
                    raise ApiError(request, Reply(got.status, await got.read()))
                partial = b""
                async for chunk in got.content.iter_any():
                    *lines, partial = (partial + chunk).split(b"\n")
                    yield lines
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(request, _failure(error)) from error

    async def cluster_uid(self) -> str:
        namespace = await self.call(Request("GET", resource_path("namespaces", name="kube-system")))
        return str(namespace["metadata"]["uid"])

    async def _open(
        self, request: Request, limit: str, deadlines: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        settings = self._configuration
        headers = {"Content-Type": request.content_type}
        if token := await settings.get_api_key_with_prefix("BearerToken", "authorization"):
            headers["Authorization"] = token
        return await self._session.request(
            request.method,
            URL(f"{settings.host}{request.path}?{limit}&{request.query}", encoded=True),
            data=None if request.body is None else msgspec.json.encode(request.body),
            headers=headers,
            timeout=deadlines,
            allow_redirects=False,
            proxy=settings.proxy,
            server_hostname=settings.tls_server_name,
        )


def _failure(error: Exception) -> Reply:
    unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    text = f"no answer from the API server: {str(error) or 'timed out'}"
    return Reply(NOT_SENT if unsent else NO_ANSWER, text.encode())


@asynccontextmanager
async def connect(
    agent: str, kubeconfig: Path | None = None, context: str | None = None
) -> AsyncIterator[Client]:
    """Uses `kubeconfig`, else the pod's service account, else kubectl's default file."""
    settings = Configuration()
    try:
        if kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(settings)
        else:
            file = str(kubeconfig) if kubeconfig else None
            await config.load_kube_config(file, context, settings, persist_config=False)
    except config.ConfigException as error:
        raise UserError(f"{kubeconfig or 'no Kubernetes credentials'}: {error}") from error
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=RESTClientObject(settings).ssl_context, limit=0),
        headers={"User-Agent": agent, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Client(settings, session)
