"""Raw JSON over aiohttp, with the official client's configuration and credentials.

Its typed calls cost several times the CPU, and drop fields that they do not know.
"""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import aiohttp
import h11
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from berth.errors import UserError
from berth.kube.calls import NO_ANSWER, NOT_SENT, REQUEST_TIMEOUT, Reply, Request, resource_path
from berth.net.connections import Dialed
from berth.net.http1 import Exchange
from berth.observability.api_calls import count_call

_TIMEOUT = aiohttp.ClientTimeout(total=REQUEST_TIMEOUT + 1, connect=5)
_GO_AHEAD_SECONDS = 3.0
_NOT_LEADING = Reply(NOT_SENT, b"this replica's lease has run out")


class ApiError(UserError):
    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(f"{request.method} {request.path}: {reply.message}")
        self.reply = reply


class Client:
    def __init__(
        self,
        configuration: Configuration,
        session: aiohttp.ClientSession,
        may_act: Callable[[], bool] = lambda: True,
    ) -> None:
        self._configuration = configuration
        self._session = session
        self._may_act = may_act
        # Of each running Watch.
        self.catch_ups: set[Callable[[], Awaitable[None]]] = set()

    def fenced_by(self, may_act: Callable[[], bool]) -> "Client":
        return Client(self._configuration, self._session, may_act)

    async def send(self, request: Request) -> Reply:
        """One try. Faults of the network come back as a Reply too."""
        if not self._may_act():
            return _NOT_LEADING
        begun = time.monotonic()
        reply = await (self._send_fenced(request) if request.fenced else self._exchange(request))
        count_call(request.method, reply.code, time.monotonic() - begun)
        return reply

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

    async def begin(self, method: str, target: str, headers: list[tuple[str, str]]) -> Exchange:
        """Sends a request without a body, on a connection of its own. Raises http1.FAULTS."""
        settings, server = self._configuration, URL(self._configuration.host)
        own = {"Host": server.host_port_subcomponent or "", **self._session.headers}
        own |= await self._credentials()
        head = h11.Request(
            method=method,
            target=server.raw_path.rstrip("/") + target,
            headers=[*own.items(), *headers],
        )
        host, tls = server.raw_host or "", self._tls if server.scheme == "https" else None
        dialed = await Dialed.open(host, server.port or 0, tls, settings.tls_server_name or host)
        exchange = Exchange(h11.CLIENT, dialed)
        try:
            await exchange.send(head, h11.EndOfMessage())
        except BaseException:
            exchange.close()
            raise
        return exchange

    async def catch_up(self) -> None:
        """Returns once this client's watches have told of every change made before the call."""
        for catch_up in list(self.catch_ups):
            await catch_up()

    async def cluster_uid(self) -> str:
        namespace = await self.call(Request("GET", resource_path("namespaces", name="kube-system")))
        return str(namespace["metadata"]["uid"])

    async def _send_fenced(self, request: Request) -> Reply:
        """Holds the body back until the server asks for it (Expect: 100-continue).

        The server's deadline is running by then, so a pause after the check of the lease can only
        make the call fail.
        """
        content, sent, over = msgspec.json.encode(request.body), False, False

        async def body() -> AsyncIterator[bytes]:
            nonlocal sent
            if over or patience.expired() or not self._may_act():
                raise ConnectionAbortedError(_NOT_LEADING.message)
            sent = True
            patience.reschedule(None)
            yield content

        try:
            async with asyncio.timeout(_GO_AHEAD_SECONDS) as patience:
                reply = await self._exchange(request, body())
        except TimeoutError as error:
            reply = _failure(error)
        finally:
            over = True
        return reply if sent or reply.changed_nothing else Reply(NOT_SENT, reply.body)

    async def _exchange(self, request: Request, held: AsyncIterator[bytes] | None = None) -> Reply:
        try:
            limit = f"timeout={REQUEST_TIMEOUT:g}s"
            async with await self._open(request, limit, _TIMEOUT, held) as got:
                return Reply(got.status, await got.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            return _failure(error)

    async def _open(
        self,
        request: Request,
        limit: str,
        deadlines: aiohttp.ClientTimeout,
        held: AsyncIterator[bytes] | None = None,
    ) -> aiohttp.ClientResponse:
        settings = self._configuration
        headers = {"Content-Type": request.content_type, "Accept": request.accept}
        headers |= await self._credentials()
        return await self._session.request(
            request.method,
            URL(f"{settings.host}{request.path}?{limit}&{request.query}", encoded=True),
            data=held or (None if request.body is None else msgspec.json.encode(request.body)),
            expect100=held is not None,
            headers=headers,
            timeout=deadlines,
            allow_redirects=False,
            proxy=settings.proxy,
            server_hostname=settings.tls_server_name,
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return RESTClientObject(self._configuration).ssl_context

    async def _credentials(self) -> dict[str, str]:
        token = await self._configuration.get_api_key_with_prefix("BearerToken", "authorization")
        return {"Authorization": token} if token else {}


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
        session = open_session(agent, settings)
    except (config.ConfigException, OSError) as error:
        raise UserError(f"{kubeconfig or 'no Kubernetes credentials'}: {error}") from error
    except Exception:
        # The library checks nothing, and a YAML error quotes the file, which holds secrets.
        raise UserError(f"{kubeconfig or 'the default file'}: not a valid kubeconfig") from None
    async with session:
        yield Client(settings, session)


def open_session(agent: str, settings: Configuration) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=RESTClientObject(settings).ssl_context, limit=0),
        headers={"User-Agent": agent, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )
