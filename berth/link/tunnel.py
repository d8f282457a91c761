"""What both ends of a tunnel do: dial it, count it, and move its bytes at a considerate pace."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import grpc

from berth.kube.client import Client
from berth.link import transport
from berth.link.credentials import CredentialsError, SecretName
from berth.link.dialer import Connection, describe, open_channel
from berth.link.pipes import Method, Pipe
from berth.link.tunnel_terms import TunnelError
from berth.link.v1 import link_pb2 as wire

TunnelPipe = Pipe[wire.TunnelFrame, wire.TunnelFrame]

MAX_PER_PEER, MAX_TUNNELS = 64, 256
MAX_FRAME_BYTES = 256 * 2**10
MAX_REASON = 1024
# For the target's API server to answer. The proxy waits longer, so that it hears the reason.
ANSWER_SECONDS = 30.0
OPEN_SECONDS = ANSWER_SECONDS + 5

# Behind one Service, each dial reaches some replica.
_REPLICA_TRIES = 24
# The second is what gRPC says in place of a refusal that came before the first frame had left.
_UNHEARD = (transport.STANDBY, "INTERNAL: Internal error from Core")
_OPTIONS = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 2**20)]

_BYTES_PER_SECOND_WHILE_PLACING = 2**20
_PLACING_LINGERS = 1.0
# Keystrokes and single lines do not queue behind bulk.
_SMALL_BYTES, _SMALL_PAUSE = 1024, 0.001


class Places:
    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    @contextmanager
    def one_for(self, peer: str) -> Iterator[None]:
        if self._taken[peer] >= MAX_PER_PEER or self._taken.total() >= MAX_TUNNELS:
            limits = f"{MAX_PER_PEER} for {peer}, and {MAX_TUNNELS} in all"
            raise TunnelError(429, f"too many streams are open: the limits are {limits}")
        self._taken[peer] += 1
        try:
            yield
        finally:
            self._taken -= Counter([peer])


class Pace:
    """Shared by a daemon's tunnels. Back-pressure carries a pause to every process on the way."""

    def __init__(self, pods_in_hand: Callable[[], int]) -> None:
        self._pods_in_hand = pods_in_hand
        self._placing_until = self._free_at = 0.0

    def pause(self, size: int, now: float) -> float:
        """How long a tunnel rests after moving this many bytes."""
        if self._pods_in_hand():
            self._placing_until = now + _PLACING_LINGERS
        if now >= self._placing_until:
            return 0.0
        if size <= _SMALL_BYTES:
            return _SMALL_PAUSE
        self._free_at = max(self._free_at, now) + size / _BYTES_PER_SECOND_WHILE_PLACING
        return self._free_at - now

    async def send(self, read: Callable[[], Awaitable[bytes]], pipe: TunnelPipe) -> None:
        """Until `read` gives nothing."""
        while data := await read():
            await write(pipe, wire.TunnelFrame(data=data))
            await asyncio.sleep(self.pause(len(data), time.monotonic()))

    async def deliver(self, pipe: TunnelPipe, take: Callable[[bytes], Awaitable[None]]) -> None:
        """Until the frame `end`. Raises TunnelError if the stream stops without it."""
        while not (frame := await receive(pipe)).end:
            if data := frame.data:
                await take(data)
            await asyncio.sleep(self.pause(len(data), time.monotonic()))


async def receive(pipe: TunnelPipe) -> wire.TunnelFrame:
    try:
        frame = await anext(pipe.incoming, None)
    except grpc.aio.AioRpcError as error:
        raise TunnelError(502, describe(error)) from None
    if frame is None:
        raise TunnelError(502, "the peer closed the tunnel")
    if frame.ByteSize() > MAX_FRAME_BYTES:
        raise TunnelError(502, f"a frame has more than {MAX_FRAME_BYTES} bytes")
    return frame


async def write(pipe: TunnelPipe, frame: wire.TunnelFrame) -> None:
    try:
        await pipe.write(frame)
    except transport.LimitError as error:
        raise TunnelError(502, str(error)) from None


@asynccontextmanager
async def dial(
    client: Client,
    endpoint: str,
    secret: SecretName,
    method: Method[wire.TunnelFrame, wire.TunnelFrame],
    first: wire.TunnelFrame,
) -> AsyncIterator[tuple[TunnelPipe, wire.TunnelFrame]]:
    """A stream to the leading replica, and its answer to `first`.

    Each has its own connection, so that no other stream waits behind its bytes.
    """
    try:
        async with asyncio.timeout(OPEN_SECONDS) as deadline:
            for tries_left in reversed(range(_REPLICA_TRIES)):
                async with await open_channel(client, endpoint, secret, _OPTIONS) as channel:
                    pipe = Connection(channel, asyncio.Event()).open(method)
                    try:
                        await write(pipe, first)
                        answer = await receive(pipe)
                    except TunnelError as error:
                        if tries_left and any(sign in str(error) for sign in _UNHEARD):
                            continue
                        raise
                    deadline.reschedule(None)
                    yield pipe, answer
                    return
    except CredentialsError as error:
        raise TunnelError(502, str(error)) from None
    except TimeoutError:
        if not deadline.expired():
            raise
        raise TunnelError(504, f"no answer within {OPEN_SECONDS:g} s") from None
