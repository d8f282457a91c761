"""Opens an HTTP server at the address that a command-line option gives."""

import asyncio
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web

from berth.errors import UserError


class Address(NamedTuple):
    option: str
    host: str
    port: int

    @classmethod
    def parse(cls, option: str, text: str) -> "Address":
        host, colon, port = text.strip().rpartition(":")
        if not (colon and port.isdecimal() and len(port) < 6 and int(port) < 65536):
            raise UserError(f"{option}: {text.strip()!r} is not HOST:PORT")
        return cls(option, host, int(port))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    async def listen(self, runner: web.AppRunner, tls: ssl.SSLContext | None = None) -> None:
        with self._binding() as host:
            await web.TCPSite(runner, host, self.port, ssl_context=tls).start()

    async def accept(
        self,
        connected: Callable[[asyncio.StreamReader, asyncio.StreamWriter], None],
        tls: ssl.SSLContext,
        handshake_seconds: float,
    ) -> asyncio.Server:
        with self._binding() as host:
            return await asyncio.start_server(
                connected, host, self.port, ssl=tls, ssl_handshake_timeout=handshake_seconds
            )

    @contextmanager
    def _binding(self) -> Iterator[str | None]:
        try:
            # asyncio would keep :: to IPv6. With no host it listens on each family that there is.
            yield None if self.host in ("", "::", "[::]") else self.host.strip("[]")
        except (OSError, UnicodeError) as error:
            raise UserError(f"{self.option}: cannot listen on {self}: {error}") from None


def load_certificate(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with _piped(certificate) as certificate_path, _piped(key) as key_path:
        context.load_cert_chain(certificate_path, key_path)


@contextmanager
def _piped(content: bytes) -> Iterator[str]:
    """A path to read it from, since `ssl` takes only paths and a key belongs on no disk."""
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb") as stream:
            stream.write(content)
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
