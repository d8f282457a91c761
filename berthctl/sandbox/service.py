"""Stands in for a Service: `python -m berthctl.sandbox.service PORT BACKEND_PORT...`."""

import asyncio
import random
from typing import Annotated

import typer

from berth.runtime.process import run_daemon
from berth.settings.durations import parse_duration
from berthctl.sandbox.control_plane import LOOPBACK

_CHUNKS_IN_TRANSIT = 1024


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Raises EOFError once the source has closed and all is delivered."""
    loop = asyncio.get_running_loop()
    transit: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_CHUNKS_IN_TRANSIT)

    async def take() -> None:
        while True:
            chunk = await source.read(2**16)
            await transit.put((loop.time() + delay, chunk))
            if not chunk:
                return

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(take())
        while True:
            due, chunk = await transit.get()
            await asyncio.sleep(due - loop.time())
            if not chunk or sink.is_closing():
                raise EOFError
            sink.write(chunk)
            await sink.drain()


async def _serve(port: int, backends: list[int], round_trip: float) -> None:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = [writer]
        try:
            # As with kube-proxy, a backend that has just died still gets its turns.
            back_reader, back = await asyncio.open_connection(LOOPBACK, random.choice(backends))
            ends.append(back)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_carry(reader, back, round_trip / 2))
                tasks.create_task(_carry(back_reader, writer, round_trip / 2))
        except* (OSError, EOFError):
            pass
        finally:
            for end in ends:
                end.close()

    await asyncio.start_server(forward, LOOPBACK, port)
    await asyncio.Future()


def main(
    port: int,
    backends: list[int],
    round_trip: Annotated[str, typer.Option(envvar="SANDBOX_ROUND_TRIP")] = "",
) -> None:
    run_daemon(_serve(port, backends, parse_duration(round_trip) if round_trip else 0))


if __name__ == "__main__":
    typer.run(main)
