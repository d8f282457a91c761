"""Gives each stream a session of the leading candidate, whichever side dialed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable

from berth.link import transport
from berth.link.pipes import LAPSED, Ending, Pipe, standing_by
from berth.link.transport import LimitError, Outbox, in_turns
from berth.link.v1 import link_pb2 as wire
from candidate.core.scheduler import CandidateScheduler
from candidate.core.sources.session import Session, StreamRefusedError

log = logging.getLogger(__name__)

CandidatePipe = Pipe[wire.ProxyBatch, wire.CandidateBatch]


class Desk:
    """Open on every replica, so that a standby can tell the proxy to dial again."""

    def __init__(self, why_idle: Callable[[], str]) -> None:
        self._why_idle = why_idle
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
                stream.end(*LAPSED)

    def leader(self) -> CandidateScheduler | None:
        return self._leader[0] if self._leader and self._leader[1]() else None

    def refusal(self, source: str) -> Ending | None:
        """Why this source would not be served now."""
        if not self._leader:
            return standing_by(self._why_idle())
        scheduler, holds = self._leader
        if not holds():
            return LAPSED
        reason = scheduler.grants.why_unknown(source)
        return Ending("PERMISSION_DENIED", reason) if reason else None

    async def attend(
        self,
        source: str,
        pipe: CandidatePipe,
        opened: Callable[[], None] = lambda: None,
        summoned: Callable[[bytes], None] = lambda ticket: None,
    ) -> Ending:
        """`source` is the authenticated name."""
        if not self._leader:
            return standing_by(self._why_idle())
        stream = _Stream(*self._leader, opened, summoned)
        self._streams.add(stream)
        try:
            return await stream.run(source, pipe)
        finally:
            self._streams.remove(stream)


class _Stream:
    def __init__(
        self,
        scheduler: CandidateScheduler,
        holds: Callable[[], bool],
        opened: Callable[[], None],
        summoned: Callable[[bytes], None],
    ) -> None:
        self._scheduler = scheduler
        self._holds = holds
        self._opened = opened
        self._summoned = summoned
        # A candidate has in hand only the pods that wait for its API server.
        in_hand = scheduler.pods_in_hand
        self._outbox: Outbox[wire.CandidateMessage] = Outbox(in_hand, in_hand)
        self._ended: asyncio.Future[Ending] = asyncio.Future()

    def end(self, code: str, reason: str) -> None:
        if not self._ended.done():
            self._ended.set_result(Ending(code, reason))

    async def run(self, source: str, pipe: CandidatePipe) -> Ending:
        try:
            async with asyncio.TaskGroup() as tasks:
                parts = self._read(source, pipe.incoming), self._write(pipe), self._outbox.guard()
                running = [tasks.create_task(part) for part in parts]
                ending = await self._ended
                for task in running:
                    task.cancel()
        except* StreamRefusedError as group:
            error = group.exceptions[0]
            assert isinstance(error, StreamRefusedError)
            ending = Ending(error.code, str(error))
        except* LimitError as group:
            ending = Ending("RESOURCE_EXHAUSTED", str(group.exceptions[0]))
        return ending

    async def _read(self, source: str, batches: AsyncIterator[wire.ProxyBatch]) -> None:
        session: Session | None = None
        try:
            async with asyncio.timeout(transport.HELLO_SECONDS) as hello_deadline:
                async for batch in batches:
                    async for messages in in_turns(batch.messages):
                        if not self._holds():
                            raise StreamRefusedError("UNAVAILABLE", LAPSED.reason)
                        for message in messages:
                            if session:
                                if ticket := message.summons:
                                    self._summoned(ticket)
                                self._scheduler.receive(session, message)
                                continue
                            send = self._outbox.send
                            session = self._scheduler.open(source, message.hello, send, self.end)
                            hello_deadline.reschedule(None)
                            self._opened()
                        # The answers are a batch already, and the proxy's grace is running.
                        self._outbox.hurry()
                        await self._outbox.caught_up()
        except TimeoutError:
            raise StreamRefusedError("FAILED_PRECONDITION", "no Hello came") from None
        finally:
            if session:
                self._scheduler.close(session)
        self.end("ABORTED", "the proxy closed the stream")

    async def _write(self, pipe: CandidatePipe) -> None:
        async for messages in self._outbox.batches():
            await pipe.write(wire.CandidateBatch(messages=messages))
