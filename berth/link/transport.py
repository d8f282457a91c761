"""What both ends of a stream agree on, and the batching of what they send."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Generic, TypeVar

from google.protobuf.message import Message

from berth.tasks import happens_within

SERVICE = "berth.link.v1.LinkService"
HELLO_SECONDS = 10.0
MAX_BATCH_MESSAGES = 65_536
# How a replica that does not lead begins its refusal.
STANDBY = "this replica stands by"

OPTIONS = [
    ("grpc.max_receive_message_length", 8 * 2**20),
    ("grpc.keepalive_time_ms", 6_000),
    ("grpc.keepalive_timeout_ms", 6_000),
    ("grpc.http2.ping_timeout_ms", 6_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]

# A batch costs each side more CPU than dozens of the messages in it.
_GATHER_PER_POD, _GATHER_AT_MOST = 0.004, 0.05
# While this many calls wait for the API server, a message that left sooner would only join them.
# Every process on a pod's way needs far less CPU for a convoy of pods than for a trickle.
_QUEUED_CALLS, _CONVOY_SECONDS = 48, 0.4
_BATCH_BYTES = 2**20
# What a message takes in memory, besides its content.
_MESSAGE_BYTES = 512
_BACKED_UP_BYTES = 4 * 2**20
_STALLED_SECONDS = 60.0
_NOT_READING = "the peer has stopped reading"
_MESSAGES_PER_TURN = 256
# Holds the inventory of 100,000 delegates.
MAX_UNSENT_BYTES = 256 * 2**20

M = TypeVar("M", bound=Message)


class LimitError(Exception):
    """Ends the stream. A new stream's inventory makes up for what was not sent or read."""


async def in_turns(messages: Sequence[M]) -> AsyncIterator[Sequence[M]]:
    """A batch in parts, between which other streams are served."""
    if len(messages) > MAX_BATCH_MESSAGES:
        raise LimitError(f"a batch has more than {MAX_BATCH_MESSAGES} messages")
    for start in range(0, len(messages), _MESSAGES_PER_TURN):
        if start:
            await asyncio.sleep(0)
        yield messages[start : start + _MESSAGES_PER_TURN]


class Outbox(Generic[M]):
    """Messages leave at once, or gather for a moment if the sender has many pods in hand."""

    def __init__(self, pods_in_hand: Callable[[], int], pending_calls: Callable[[], int]) -> None:
        self._pods_in_hand = pods_in_hand
        self._pending_calls = pending_calls
        self._hurried = asyncio.Event()
        self.overflowed = asyncio.Event()
        self._unsent: deque[tuple[M, int]] = deque()
        self._bytes = 0
        self._filled = asyncio.Event()
        self._postponed: list[M] = []
        self._any_postponed = asyncio.Event()
        self._taken = asyncio.Event()

    def send(self, message: M) -> None:
        if self._bytes > MAX_UNSENT_BYTES:
            self.overflowed.set()
        # After one loss nothing more may pass, or the peer would see a gap in the order.
        if not self.overflowed.is_set():
            size = message.ByteSize() + _MESSAGE_BYTES
            self._unsent.append((message, size))
            self._bytes += size
            self._filled.set()

    def postpone(self, message: M) -> None:
        """For one that later messages may overtake. `send_postponed` must be running."""
        self._postponed.append(message)
        self._any_postponed.set()

    async def send_postponed(self) -> None:
        while True:
            await self._any_postponed.wait()
            await asyncio.sleep(_CONVOY_SECONDS)
            for message in self._postponed:
                self.send(message)
            self._postponed.clear()
            self._any_postponed.clear()

    def hurry(self) -> None:
        """Ends the gathering of what is unsent."""
        if self._unsent:
            self._hurried.set()

    async def batches(self) -> AsyncIterator[list[M]]:
        while True:
            await self._filled.wait()
            await self._gather()
            self._hurried.clear()
            batch: list[M] = []
            rest = self._bytes - _BATCH_BYTES
            while self._unsent and self._bytes > rest:
                message, size = self._unsent.popleft()
                self._bytes -= size
                batch.append(message)
            if not self._unsent:
                self._filled.clear()
            self._taken.set()
            yield batch

    async def _gather(self) -> None:
        pause = min(_GATHER_AT_MOST, (self._pods_in_hand() - 2) * _GATHER_PER_POD)
        # By the clock, so that all links send together and no target's offers miss the grace.
        convoy = time.monotonic() // _CONVOY_SECONDS
        while pause > 0 and self._bytes < _BATCH_BYTES:
            hurried, now = await happens_within(self._hurried, pause), time.monotonic()
            if hurried or self._pending_calls() < _QUEUED_CALLS or now // _CONVOY_SECONDS > convoy:
                return
            pause = _GATHER_AT_MOST - now % _GATHER_AT_MOST

    async def caught_up(self) -> None:
        """Waits while much is unsent. Raises LimitError if the peer takes none of it."""
        while self._bytes > _BACKED_UP_BYTES:
            self._taken.clear()
            if not await happens_within(self._taken, _STALLED_SECONDS):
                raise LimitError(_NOT_READING)

    async def guard(self) -> None:
        """Raises LimitError once a message has been dropped."""
        await self.overflowed.wait()
        raise LimitError(_NOT_READING)
