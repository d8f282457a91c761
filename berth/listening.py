"""Opens an HTTP server at the address that a command-line option gives."""

import ssl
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
        # asyncio would keep :: to IPv6. With no host it listens on each family that there is.
        host = None if self.host in ("", "::", "[::]") else self.host.strip("[]")
        try:
            await web.TCPSite(runner, host, self.port, ssl_context=tls).start()
        except (OSError, UnicodeError) as error:
            raise UserError(f"{self.option}: cannot listen on {self}: {error}") from None
