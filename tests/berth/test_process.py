import asyncio
import logging
import select
import socket
import ssl
import threading
from contextlib import suppress

import pytest
import uvloop

from berth.net.listening import load_certificate
from berth.net.pki import Authority
from berth.runtime.process import _supervise

OWN = Authority.create("test").issue("test", hosts=["127.0.0.1"])


def shake_hands(listener):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    load_certificate(context, OWN.certificate, OWN.key)
    with suppress(OSError):
        context.wrap_socket(listener.accept()[0], server_side=True).close()


def test_a_connect_that_times_out_as_a_stalled_loop_wakes_is_no_fault(caplog):
    async def give_up(raw):
        class TimedOut(asyncio.Protocol):
            def connection_made(self, transport):
                connecting.cancel()

        trust = ssl.create_default_context(cadata=OWN.ca.decode())
        connect = asyncio.get_running_loop().create_connection
        connecting = asyncio.create_task(
            connect(TimedOut, sock=raw, ssl=trust, server_hostname="127.0.0.1")
        )
        # Two turns send the greeting. The server's answer then comes while the loop stands still.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        assert select.select([raw], [], [], 10)[0]
        await asyncio.wait([connecting])

    caplog.set_level(logging.DEBUG, "berth")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=shake_hands, args=(listener,), daemon=True).start()
        with socket.create_connection(listener.getsockname()) as raw:
            uvloop.run(_supervise(give_up(raw)))
    assert [record.levelname for record in caplog.records] == ["DEBUG"]


def test_a_fault_in_a_callback_is_logged_and_ends_the_daemon(caplog):
    async def fail():
        asyncio.get_running_loop().call_soon(int, "x")
        await asyncio.sleep(10)

    with pytest.raises(ValueError, match="invalid literal"):
        uvloop.run(_supervise(fail()))
    assert "Traceback" in caplog.text
