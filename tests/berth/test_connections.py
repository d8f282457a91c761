import asyncio
import socket
import ssl
import threading
from contextlib import closing

import pytest
import uvloop

from berth.net.connections import Dialed
from berth.net.listening import load_certificate
from berth.net.pki import Authority

OWN = Authority.create("test").issue("test", hosts=["127.0.0.1"])


def send_and_close(listener, content):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_certificate(context, OWN.certificate, OWN.key)
    with context.wrap_socket(listener.accept()[0], server_side=True) as tls:
        tls.sendall(content)


@pytest.mark.parametrize("size", [1, 400_000, 700_000])
def test_slow_reader_gets_all_that_came_before_the_close(size):
    async def read_slowly(port):
        trust, got = ssl.create_default_context(cadata=OWN.ca.decode()), 0
        with closing(await Dialed.open("127.0.0.1", port, trust, "127.0.0.1")) as connection:
            while data := await connection.read():
                got += len(data)
                await asyncio.sleep(0.01)
        return got

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_and_close, args=(listener, bytes(size)), daemon=True).start()
        assert uvloop.run(read_slowly(listener.getsockname()[1])) == size
