"""TCP connections for streams that may idle for ever, and whose last bytes count."""

import asyncio
import socket
import ssl
from contextlib import suppress
from typing import Protocol

READ_BYTES = 64 * 2**10
_CONNECT_SECONDS = 5.0
_PROBE_SECONDS = 30


class Connection(Protocol):
    async def read(self) -> bytes:
        """Empty once the peer has closed."""

    async def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Accepted:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        _probe_while_idle(writer.get_extra_info("socket"))

    async def read(self) -> bytes:
        return await self._reader.read(READ_BYTES)

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the connection is closed")
        self._writer.write(data)
        await self._writer.drain()

    def close(self) -> None:
        self._writer.close()


class Dialed:
    """It reads only when asked to.

    uvloop's TLS reads ahead, and drops that if the peer closes while the reader is behind.
    """

    def __init__(self, raw: socket.socket) -> None:
        raw.setblocking(False)
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _probe_while_idle(raw)
        self._raw = raw
        self._loop = asyncio.get_running_loop()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None

    @classmethod
    async def open(cls, host: str, port: int, tls: ssl.SSLContext | None, name: str) -> "Dialed":
        """`name` is the one that the server's certificate must have."""
        own = cls(await asyncio.to_thread(socket.create_connection, (host, port), _CONNECT_SECONDS))
        try:
            if tls:
                await own._shake_hands(tls, name)
        except BaseException:
            own.close()
            raise
        return own

    async def read(self) -> bytes:
        if not self._tls:
            return await self._loop.sock_recv(self._raw, READ_BYTES)
        records: list[bytes] = []
        while True:
            with suppress(ssl.SSLWantReadError):
                while record := self._tls.read(READ_BYTES):
                    records.append(record)
                return b"".join(records)
            if records or not await self._receive():
                return b"".join(records)

    async def write(self, data: bytes) -> None:
        if self._tls:
            self._tls.write(data)
        await self._loop.sock_sendall(self._raw, self._outgoing.read() if self._tls else data)

    def close(self) -> None:
        self._raw.close()

    async def _shake_hands(self, context: ssl.SSLContext, name: str) -> None:
        tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        while not self._tls:
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                self._tls = tls
            await self._loop.sock_sendall(self._raw, self._outgoing.read())
            if not self._tls and not await self._receive():
                raise ConnectionResetError("the server hung up during the handshake")

    async def _receive(self) -> int:
        return self._incoming.write(await self._loop.sock_recv(self._raw, READ_BYTES))


def _probe_while_idle(raw: socket.socket) -> None:
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _PROBE_SECONDS)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_SECONDS)
