"""One HTTP/1.1 exchange, whose connection may then carry any protocol.

aiohttp hands a connection over to WebSockets alone, and kubectl's streams are SPDY.
"""

import h11

from berth.net.connections import Connection

MAX_HEAD_BYTES = 128 * 2**10
# What a broken connection or a malformed message raises.
FAULTS = (OSError, h11.ProtocolError)


class Exchange:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], connection: Connection) -> None:
        self.write, self.close = connection.write, connection.close
        self._read = connection.read
        self._http = h11.Connection(role, MAX_HEAD_BYTES)
        self._switched = False
        self._body_over = False

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self._http.send(event) or b"" for event in events))

    async def next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._read())
        return event

    async def read_body(self) -> bytes:
        """All of the body that has come, however small its chunks. Empty at its end."""
        parts: list[bytes | bytearray] = []
        while not self._body_over:
            event = self._http.next_event()
            if isinstance(event, h11.Data):
                parts.append(event.data)
            elif event is not h11.NEED_DATA:
                self._body_over = True
            elif parts:
                break
            else:
                self._http.receive_data(await self._read())
        return b"".join(parts)

    async def read(self) -> bytes:
        """What follows the HTTP message. Empty once the peer has closed."""
        if not self._switched:
            self._switched = True
            if early := self._http.trailing_data[0]:
                return early
        return await self._read()
