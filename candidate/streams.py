"""Gives each stream a session of the leading candidate, and ends it with a reason."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

import grpc

from berth.leadership import Leadership
from berth.link import transport
from berth.link.transport import LimitError, Outbox, in_turns
from berth.link.v1 import link_pb2 as wire
from candidate.core.scheduler import CandidateScheduler
from candidate.core.session import EndCode, Session, StreamRefusedError

log = logging.getLogger(__name__)

Write = Callable[[wire.CandidateBatch], Awaitable[object]]
_LAPSED: tuple[EndCode, str] = ("UNAVAILABLE", f"{transport.STANDBY}: its term has ended")


class Caller(NamedTuple):
    """As its certificate has it."""

    source: str
    expires: float


class Desk:
    """Open on every replica, so that a standby can tell the proxy to dial again."""

    def __init__(self, leadership: Leadership) -> None:
        self._leadership = leadership
        self._leader: tuple[CandidateScheduler, Callable[[], bool]] | None = None
        self._streams: set[_Stream] = set()

    async def serve(self, scheduler: CandidateScheduler, holds: Callable[[], bool]) -> None:
        """Until cancelled."""
        self._leader = scheduler, holds
        log.info("serving sources")
        try:
            await asyncio.Future()
        finally:
            self._leader = None
            for stream in self._streams:
                stream.end(*_LAPSED)

    async def attend(
        self, caller: Caller, batches: AsyncIterator[wire.ProxyBatch], write: Write
    ) -> tuple[EndCode, str]:
        """Returns why the stream ends."""
        if not self._leader:
            problem = self._leadership.problem or "it is reading the cluster"
            return "UNAVAILABLE", f"{transport.STANDBY}: {problem}"
        stream = _Stream(*self._leader)
        self._streams.add(stream)
        try:
            return await stream.run(caller, batches, write)
        finally:
            self._streams.remove(stream)


class _Stream:
    def __init__(self, scheduler: CandidateScheduler, holds: Callable[[], bool]) -> None:
        self._scheduler = scheduler
        self._holds = holds
        self._outbox: Outbox[wire.CandidateMessage] = Outbox(scheduler.pods_in_hand)
        self._ended: asyncio.Future[tuple[EndCode, str]] = asyncio.Future()

    def end(self, code: EndCode, reason: str) -> None:
        if not self._ended.done():
            self._ended.set_result((code, reason))

    async def run(
        self, caller: Caller, batches: AsyncIterator[wire.ProxyBatch], write: Write
    ) -> tuple[EndCode, str]:
        try:
            async with asyncio.timeout(caller.expires - time.time()), asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(caller.source, batches))
                tasks.create_task(self._write(write))
                tasks.create_task(self._outbox.guard())
                raise StreamRefusedError(*await self._ended)
        except* StreamRefusedError as group:
            error = group.exceptions[0]
            assert isinstance(error, StreamRefusedError)
            outcome = error.code, str(error)
        except* (LimitError, grpc.aio.InternalError) as group:
            outcome = "RESOURCE_EXHAUSTED", str(group.exceptions[0])
        except* TimeoutError:
            outcome = "UNAUTHENTICATED", "the source's certificate has expired"
        return outcome

    async def _read(self, source: str, batches: AsyncIterator[wire.ProxyBatch]) -> None:
        session: Session | None = None
        try:
            async with asyncio.timeout(transport.HELLO_SECONDS) as hello_deadline:
                async for batch in batches:
                    async for messages in in_turns(batch.messages):
                        if not self._holds():
                            raise StreamRefusedError(*_LAPSED)
                        for message in messages:
                            if session:
                                self._scheduler.receive(session, message)
                                continue
                            send = self._outbox.send
                            session = self._scheduler.open(source, message.hello, send, self.end)
                            hello_deadline.reschedule(None)
                        # The answers are a batch already, and the proxy's grace is running.
                        self._outbox.hurry()
                        await self._outbox.caught_up()
        except TimeoutError:
            raise StreamRefusedError("FAILED_PRECONDITION", "no Hello came") from None
        finally:
            if session:
                self._scheduler.close(session)
        self.end("ABORTED", "the proxy closed the stream")

    async def _write(self, write: Write) -> None:
        async for messages in self._outbox.batches():
            await write(wire.CandidateBatch(messages=messages))
